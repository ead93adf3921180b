//! Removes secrets from names as frames are made, so that nothing downstream ever holds one.

use siphasher::sip::SipHasher13;

/// Folders whose next path segment is a user's name.
const HOME_PARENTS: [&str; 4] = ["/home/", "/Users/", "/var/home/", "/usr/home/"];

#[derive(Clone, Copy)]
pub struct Redactor {
    key: Option<[u8; 16]>,
}

impl Redactor {
    /// The key must stay secret: with it, a guess at a removed text can be checked.
    pub fn with_key(key: [u8; 16]) -> Self {
        Self { key: Some(key) }
    }

    /// One that keeps everything goes on doing so.
    pub fn rekeyed(self, key: [u8; 16]) -> Self {
        Self { key: self.key.map(|_| key) }
    }

    pub fn keep_everything() -> Self {
        Self { key: None }
    }

    /// The URL or path to show, and a hash of the whole one if that differs.
    pub fn url(&self, url: &str) -> (String, u64) {
        self.replace(url, strip_url)
    }

    /// Text that is secret as a whole.
    pub fn secret(&self, text: &str) -> (String, u64) {
        self.replace(text, |_| String::new())
    }

    fn replace(&self, text: &str, strip: impl FnOnce(&str) -> String) -> (String, u64) {
        let Some(key) = &self.key else { return (text.to_owned(), 0) };
        let shown = strip(text);
        let hash = (shown != text).then(|| SipHasher13::new_with_key(key).hash(text.as_bytes()));
        (shown, hash.unwrap_or(0))
    }
}

fn strip_url(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    if let Some(rest) = after_scheme(url, "data:") {
        let media_type = rest.find([';', ',']).map_or("", |end| &rest[..end]);
        let media_type = if media_type.contains([' ', ':']) { "" } else { media_type };
        return format!("data:{media_type}");
    }
    if after_scheme(url, "javascript:").is_some() {
        return "javascript:".to_owned();
    }
    // `blob:` and its like wrap another URL, so the authority follows the first `://`.
    let Some((scheme, rest)) = url.split_once("://") else { return strip_home(url) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    // On a web server `/home/` is a page like any other; Vite serves files under `/@fs`.
    let (route, file) = match path.strip_prefix("/@fs/") {
        Some(_) => path.split_at("/@fs".len()),
        None if host.is_empty() || scheme.eq_ignore_ascii_case("file") => ("", path),
        None => (path, ""),
    };
    let file = strip_home(file);
    let slash = if file.starts_with('~') { "/" } else { "" };
    format!("{scheme}://{host}{route}{slash}{file}")
}

fn after_scheme<'a>(url: &'a str, scheme: &str) -> Option<&'a str> {
    let (start, rest) = url.split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme).then_some(rest)
}

fn strip_home(path: &str) -> String {
    let (before, absolute) = path.split_at(path.find('/').unwrap_or(0));
    // Runtimes put prefixes such as `py::main:` before a path; other text makes it relative.
    if !before.is_empty() && !before.ends_with(':') {
        return path.to_owned();
    }
    let in_home = absolute.strip_prefix("/root/").or_else(|| {
        let user_and_rest = HOME_PARENTS.iter().find_map(|home| absolute.strip_prefix(home))?;
        Some(user_and_rest.split_once('/').map_or("", |(_user, rest)| rest))
    });
    in_home.map_or_else(|| path.to_owned(), |rest| format!("{before}~/{rest}"))
}

#[cfg(test)]
mod tests {
    use super::Redactor;

    #[test]
    fn removes_each_kind_of_secret() {
        let redactor = Redactor::with_key([1; 16]);
        for (url, shown) in [
            ("https://a.test/app.js?token=s#s", "https://a.test/app.js"),
            ("https://a.test#s", "https://a.test"),
            ("https://user:s@s@a.test:8080/x@2.js", "https://a.test:8080/x@2.js"),
            ("blob:https://user:s@a.test/1f", "blob:https://a.test/1f"),
            ("data:text/javascript;base64,cw==", "data:text/javascript"),
            ("DATA:,s://s", "data:"),
            ("data:s", "data:"),
            ("javascript:go('s')", "javascript:"),
            ("file:///home/ada/app/a.js", "file:///~/app/a.js"),
            ("webpack:///Users/ada/a.js", "webpack:///~/a.js"),
            ("http://localhost/@fs/home/ada/a.js", "http://localhost/@fs/~/a.js"),
            ("/root/a.js", "~/a.js"),
            ("py::main:/home/ada/a.py", "py::main:~/a.py"),
        ] {
            let (actual, hash) = redactor.url(url);
            assert_eq!(actual, shown);
            assert_ne!(hash, 0, "{url}");
        }
    }

    #[test]
    fn leaves_harmless_urls_alone() {
        for url in ["https://a.test/home/ada/a.js", "src/home/a/b.js", "node:fs", "/opt/a.js", ""] {
            assert_eq!(Redactor::with_key([1; 16]).url(url), (url.to_owned(), 0));
        }
    }

    #[test]
    fn the_hash_tells_scripts_apart_and_depends_on_the_key() {
        let hash = |key, url| Redactor::with_key([key; 16]).url(url).1;
        assert_eq!(hash(1, "load?m=a"), hash(1, "load?m=a"));
        assert_ne!(hash(1, "load?m=a"), hash(1, "load?m=b"));
        assert_ne!(hash(1, "load?m=a"), hash(2, "load?m=a"));
    }
}
