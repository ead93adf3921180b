//! `record --deopts`, with the sandbox on.

use crate::{
    AS_NOBODY, open_folder,
    support::{browser, json, renderprof, rows, succeed, text, web},
};
use std::fs;

#[test]
fn a_function_that_keeps_being_reoptimized_is_flagged_with_v8s_reasons() {
    let folder = open_folder();
    let run = |line: &str| {
        let mut command = renderprof();
        command.args(line.split(' ')).current_dir(&folder);
        command
    };
    // A launcher with a browser's name, since the sandbox refuses root.
    let launcher = format!("#!/bin/sh\nHOME=$PWD exec {AS_NOBODY} chromium \"$@\"");
    fs::write(folder.path().join("chromium"), launcher).unwrap();
    succeed(std::process::Command::new("chmod").arg("+x").arg(folder.path().join("chromium")));
    let mut line = browser::plain("./chromium", folder.path(), &web::url("deopts.html?SECRET"));
    line.retain(|switch| switch != "--remote-debugging-port=0");
    // A compiler's thread that has to wait for a CPU would skip some of the shapes.
    line.push("--js-flags=--no-concurrent-recompilation".into());
    let output =
        text(&succeed(run("record --deopts -o a.rprof --").args(line).arg("--dump-dom")).stdout);
    assert!(
        output.contains("<title>One function")
            && !output.contains("code-creation")
            && !output.contains("SECRET"),
        "{output}"
    );
    assert!(
        output.lines().any(|line| line.contains("fickle") && line.contains("keeps being")),
        "{output}"
    );

    succeed(&mut run(&format!(
        "export a.rprof --page {} --format cpuprofile -o a.cpuprofile",
        web::origin()
    )));
    assert!(
        fs::read_to_string(folder.path().join("a.cpuprofile"))
            .unwrap()
            .contains(r#""deoptReason":"wrong map"#)
    );
    for file in ["a.rprof", "a.cpuprofile"] {
        let top = json(&mut run(&format!("top --limit 0 {file}")));
        let [fickle, steady] =
            ["fickle", "steady"].map(|name| &rows(&top, name).next().unwrap()["deoptimizations"]);
        assert!(
            fickle["keeps_reoptimizing"] == true
                && fickle["reasons"]["wrong map"].as_u64() >= Some(4)
                && steady.is_null(),
            "{top}"
        );
    }
}
