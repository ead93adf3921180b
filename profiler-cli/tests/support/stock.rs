//! A browser as its users run it: with no V8 flags, not as root, and Debian's in its sandbox. It is
//! driven through the DevTools protocol, on a pipe.

use super::{browser, build::Build, process::Running, web};
use serde_json::{Value, json};
use std::{
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, PipeWriter, Write, pipe},
    os::unix::fs::PermissionsExt,
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);
/// nobody can't enter the folder that a build is unpacked in, so that is mounted for it.
const LAUNCH: &str = r#"mount --bind "$1" "$2/browser" && cd "$2" && export HOME=$2 && shift 2 &&
    exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@" 3<&0 4>&1 </dev/null >&2"#;

pub struct Stock {
    pub process: Running,
    /// Those that came while a reply was awaited.
    pub events: Vec<Value>,
    requests: PipeWriter,
    messages: Receiver<Value>,
    last_id: u64,
    _folder: TempDir,
}

/// A tab, by its session's id.
pub struct Tab {
    session: String,
    target: String,
}

impl Tab {
    fn new(session: &Value, target: &Value) -> Self {
        let text = |id: &Value| id.as_str().unwrap().to_owned();
        Self { session: text(session), target: text(target) }
    }
}

impl Stock {
    pub fn start(build: &Build, switches: &[&str]) -> Self {
        Self::start_under(Vec::new(), build, switches)
    }

    /// `wrapper` is a command that runs its last arguments.
    pub fn start_under(mut wrapper: Vec<OsString>, build: &Build, switches: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        fs::create_dir(folder.path().join("browser")).unwrap();
        wrapper.extend(["unshare", "--mount", "sh", "-c", LAUNCH, "sh"].map(OsString::from));
        wrapper.extend([build.folder.clone().into(), folder.path().into()]);
        wrapper.extend(build.line(&folder.path().join("browser"), folder.path()));
        wrapper.extend(["--remote-debugging-pipe"].iter().chain(switches).map(OsString::from));

        let ((input, requests), (replies, output)) = (pipe().unwrap(), pipe().unwrap());
        let process = Running::start_piped(browser::command(&wrapper), input, output);
        let (sender, messages) = channel();
        thread::spawn(move || {
            let texts = BufReader::new(replies).split(0).map_while(Result::ok);
            texts
                .filter_map(|text| serde_json::from_slice(&text).ok())
                .try_for_each(|message| sender.send(message))
        });
        let mut stock =
            Self { process, events: Vec::new(), requests, messages, last_id: 0, _folder: folder };
        println!(
            "{}: {}",
            build.name,
            stock.call(None, "Browser.getVersion", json!({}))["product"]
        );
        stock
    }

    /// Does not wait for the reply.
    pub fn send(&mut self, tab: Option<&Tab>, method: &str, parameters: Value) {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(tab) = tab {
            request["sessionId"] = tab.session.clone().into();
        }
        write!(self.requests, "{request}\0").unwrap();
    }

    #[track_caller]
    fn next_message(&mut self, awaited: &str) -> Value {
        let message = self.messages.recv_timeout(TIMEOUT);
        message.unwrap_or_else(|_| panic!("no {awaited}:\n{}", self.process.log()))
    }

    #[track_caller]
    pub fn call(&mut self, tab: Option<&Tab>, method: &str, parameters: Value) -> Value {
        self.send(tab, method, parameters);
        loop {
            let mut message = self.next_message(method);
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    #[track_caller]
    pub fn wait_for_event(&mut self, method: &str) -> Value {
        loop {
            if let Some(index) = self.events.iter().position(|event| event["method"] == method) {
                return self.events.remove(index)["params"].take();
            }
            let message = self.next_message(method);
            self.events.push(message);
        }
    }

    pub fn attach_to_worker(&mut self, tab: &Tab) -> Tab {
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true});
        self.call(Some(tab), "Target.setAutoAttach", attach);
        loop {
            let event = self.wait_for_event("Target.attachedToTarget");
            if event["targetInfo"]["type"] == "worker" {
                return Tab::new(&event["sessionId"], &event["targetInfo"]["targetId"]);
            }
        }
    }

    /// Returns once the page has loaded.
    pub fn open(&mut self, url: &str) -> Tab {
        let target = self.call(None, "Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        let attached = self.call(None, "Target.attachToTarget", attach);
        let tab = Tab::new(&attached["sessionId"], &target["targetId"]);
        self.call(Some(&tab), "Page.enable", json!({}));
        self.navigate(&tab, url);
        tab
    }

    /// Idle tabs, each of another site and so in a renderer of its own.
    pub fn open_sites(&mut self, count: usize) -> Vec<Tab> {
        (1..=count).map(|site| self.open(&format!("{}/idle.html", web::site(site)))).collect()
    }

    /// Sets idle tabs to work on a page, without waiting for any.
    pub fn embed(&mut self, tabs: &[Tab], page: &str) {
        let embed = json!({"expression": format!("embed('{page}')")});
        tabs.iter().for_each(|tab| self.send(Some(tab), "Runtime.evaluate", embed.clone()));
    }

    pub fn navigate(&mut self, tab: &Tab, url: &str) {
        self.call(Some(tab), "Page.navigate", json!({"url": url}));
        self.events.retain(|event| event["method"] != "Page.loadEventFired");
        self.wait_for_event("Page.loadEventFired");
    }

    #[track_caller]
    pub fn evaluate(&mut self, tab: &Tab, expression: &str) -> Value {
        let parameters =
            json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.call(Some(tab), "Runtime.evaluate", parameters);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    pub fn close(&mut self, tab: &Tab) {
        self.call(None, "Target.closeTarget", json!({"targetId": tab.target}));
    }
}
