//! What a Chrome process's switches say about it. Nothing else of a command line is kept,
//! since it may hold secrets.

use super::labels::{self, Labels};
use renderprof_core::profile::Process;

const LABEL_SWITCH: &str = "--renderprof-label=";
const MAX_SERVICE_BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    /// The value of `--type`, which the browser process lacks.
    pub child_type: Option<String>,
    /// The value of `--utility-sub-type`, such as `network.mojom.NetworkService`.
    pub service: String,
    pub single_process: bool,
    /// V8 is told to write a perf map or a jitdump.
    pub writes_code_files: bool,
    pub names_interpreted_frames: bool,
    pub no_sandbox: bool,
    /// `--no-sandbox` is inside `--js-flags`, where Chrome does not look for it.
    pub misplaced_no_sandbox: bool,
    pub labels: Labels,
}

impl CommandLine {
    pub fn is_of_a_zygote(&self) -> bool {
        self.child_type.as_deref() == Some("zygote")
    }

    /// Reads `/proc/PID/cmdline`.
    pub fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_end_matches('\0');
        // Chrome rewrites most of its command lines as one string, joined by spaces.
        let separator = if text.contains('\0') { '\0' } else { ' ' };
        let mut line = Self::default();
        for argument in text.split(separator) {
            if let Some(value) = argument.strip_prefix("--type=") {
                let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
                if line.child_type.is_none() && value.len() <= 32 && value.bytes().all(is_word) {
                    line.child_type = Some(value.to_owned());
                }
            }
            if let Some(service) = argument.strip_prefix("--utility-sub-type=") {
                service[..service.floor_char_boundary(MAX_SERVICE_BYTES)]
                    .clone_into(&mut line.service);
            }
            line.single_process |= argument == "--single-process";
            line.no_sandbox |= argument == "--no-sandbox";
            line.misplaced_no_sandbox |=
                argument.starts_with("--js-flags=") && argument.contains("--no-sandbox");
            // V8 takes underscores for hyphens.
            for flag in argument.replace('_', "-").split([' ', '=', ',']) {
                line.writes_code_files |= matches!(
                    flag,
                    "--perf-prof" | "--perf-basic-prof" | "--perf-basic-prof-only-functions"
                );
                line.names_interpreted_frames |= flag == "--interpreted-frames-native-stack";
            }
        }
        if line.child_type.is_none() {
            labels::fill_in(&mut line.labels, switch_labels(text, separator));
        }
        line
    }
}

fn switch_labels(text: &str, separator: char) -> Labels {
    let starts = text.match_indices(LABEL_SWITCH).map(|(start, _)| text.split_at(start));
    let switches = starts.filter(|(before, _)| before.ends_with(separator));
    let labels = switches.filter_map(|(_, rest)| {
        // Among spaces, only the next switch shows where a value with spaces ends.
        let next_switch = (separator == ' ').then(|| rest.find(" --")).flatten();
        let end = next_switch.or_else(|| rest.find(separator)).unwrap_or(rest.len());
        rest[LABEL_SWITCH.len()..end].split_once('=')
    });
    let labels = labels.filter(|(key, _)| !key.is_empty() && *key != Process::TYPE_LABEL);
    labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::CommandLine;

    #[test]
    fn reads_a_title_joined_by_spaces() {
        let line =
            CommandLine::parse(b"/x/chrome --type=renderer --js-flags=--perf_prof --a\0\0\0");
        assert_eq!(line.child_type.as_deref(), Some("renderer"));
        assert!(line.writes_code_files);
    }

    #[test]
    fn a_url_cannot_make_a_browser_look_like_a_renderer() {
        let line = CommandLine::parse(b"chrome\0--headless\0data:,a --type=renderer\0");
        assert_eq!(line.child_type, None);
    }

    #[test]
    fn a_label_splits_at_its_first_equals_sign_and_its_last_value_wins() {
        let line = "chrome|--renderprof-label=job=1|--renderprof-label=job=a=b c|\
            --renderprof-label=bare|--x=--renderprof-label=no=1|--renderprof-label=pool=é|a.html|";
        for separator in ["\0", " "] {
            let labels = CommandLine::parse(line.replace('|', separator).as_bytes()).labels;
            assert_eq!(format!("{labels:?}"), r#"{"job": "a=b c", "pool": "é"}"#);
        }
    }

    #[test]
    fn notices_no_sandbox_inside_the_js_flags() {
        let line = CommandLine::parse(b"chrome\0--js-flags=--perf-basic-prof --no-sandbox\0");
        assert!(line.misplaced_no_sandbox && line.writes_code_files && !line.no_sandbox);
    }
}
