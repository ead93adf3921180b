//! What is removed from URLs, and what stays.
#![cfg(test)]

use proptest::prelude::*;
use renderprof_core::profile::{Frame, FrameKind, Position, Redactor};
use std::sync::Arc;

fn redactor() -> Redactor {
    Redactor::with_key([1; 16])
}

#[track_caller]
fn assert_shown_as(pairs: &[(&str, &str)]) {
    for (url, shown) in pairs {
        let (actual, hash) = redactor().url(url);
        assert_eq!(actual, *shown);
        assert_ne!(hash, 0, "{url}");
        assert_eq!(redactor().url(shown), (actual, 0), "a second pass changes it");
    }
}

#[test]
fn queries_user_parts_and_bodies_are_removed() {
    assert_shown_as(&[
        ("https://a.test/app.js?token=s#s", "https://a.test/app.js"),
        ("https://a.test#/s", "https://a.test"),
        ("https://user:s@s@a.test:8080/x@2.js", "https://a.test:8080/x@2.js"),
        ("https://user:s%2Fs@a.test/a%20b.js", "https://a.test/a%20b.js"),
        ("blob:https://user:s@a.test/1f", "blob:https://a.test/1f"),
        ("data:text/javascript;base64,cw==", "data:text/javascript"),
        ("DATA:,s://s", "data:"),
        ("data:s", "data:"),
        ("javascript:go('s')", "javascript:"),
    ]);
}

#[test]
fn they_are_removed_when_encoded_nested_or_given_as_path_parameters() {
    assert_shown_as(&[
        ("https://a.test/app.js%3Fkey%3Ds", "https://a.test/app.js"),
        ("https://a.test/app.js%2523key=s", "https://a.test/app.js"),
        ("https://p.test/get/https://u:s@a.test/a.js", "https://p.test/get/https://a.test/a.js"),
        ("https://p.test/https:/u:s@a.test/a.js", "https://p.test/https:/a.test/a.js"),
        (
            "https://p.test/https%3A%2F%2Fu%3As%40a.test%2Fa.js%3Fs",
            "https://p.test/https://a.test/a.js",
        ),
        ("https://p.test/data:text/javascript,s", "https://p.test/data:text/javascript"),
        ("https://p.test/get;to=https://u:s@a/a.js", "https://p.test/get"),
        ("https://p.test/get;https://u%3As%40a/a.js", "https://p.test/get"),
        ("https://p.test;file:///home/ada/a.js", "https://p.test"),
        ("https://p.test/token=https://u%3As%40a/a.js", "https://p.test/token=[redacted]"),
        ("https://a.test/shop;jsessionid=s/a.js;s", "https://a.test/shop/a.js"),
        (
            "pptr:evaluate;run%20(https%3A%2F%2Fa.test%2Fa.js%3Fs)",
            "pptr:evaluate;run (https://a.test/a.js",
        ),
    ]);
}

#[test]
fn tokens_and_email_addresses_are_removed_from_paths() {
    for secret in [
        "ada@example.com",
        "ada.l+shop%40mail.example.co.uk",
        "ada@example.com.js",
        "ada@126.com.cn",
        "ada@1und1.co.uk",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
        "3f2a9c1b-7d4e-4a55-9e01-123456789012",
        "9f86d081884c7d659a2feaa0c55ad015",
        "Zx8Kq2Lm9Pv4Tn7Rb1Wc",
        "tok_4eC39HqLyjWDarjtT1zdp7dc",
        "ghp_aaaaaaaaaaaaaaaaaaaa",
    ] {
        assert_shown_as(&[
            (&format!("https://a.test/u/{secret}/a.js"), "https://a.test/u/[redacted]/a.js"),
            (&format!("https://a.test/u/{secret}"), "https://a.test/u/[redacted]"),
        ]);
    }
    assert_shown_as(&[
        ("https://a.test/session/a1b2c3/a.js", "https://a.test/session/[redacted]/a.js"),
        ("https://a.test/token/abc.def123/a.js", "https://a.test/token/[redacted]/a.js"),
        ("https://a.test/api_key/abcdefghijkl/a.js", "https://a.test/api_key/[redacted]/a.js"),
        ("https://a.test/auth/a1b2c3/a.js", "https://a.test/auth/[redacted]/a.js"),
        ("https://a.test/password:hunter2/a.js", "https://a.test/password:[redacted]/a.js"),
        ("https://a.test/v=2,apiKey=s/a.js", "https://a.test/v=2,apiKey=[redacted]/a.js"),
    ]);
}

#[test]
fn home_folders_are_removed_however_they_are_spelled() {
    assert_shown_as(&[
        ("file:///home/ada/app/a.js", "file:///~/app/a.js"),
        ("file://localhost/home/ada/a.js", "file://localhost/~/a.js"),
        ("webpack:///Users/ada/a.js", "webpack:///~/a.js"),
        ("webpack://app/../../home/ada/a.js", "webpack://app/../../~/a.js"),
        ("http://localhost/@fs/home/ada/a.js", "http://localhost/@fs/~/a.js"),
        ("http://localhost/get/%2Fhome%2Fada%2Fa.js", "http://localhost/get//~/a.js"),
        ("http://localhost/absolute/home/ada/a.js", "http://localhost/absolute/~/a.js"),
        ("https://file+.r.vscode-cdn.net/home/ada/a.js", "https://file+.r.vscode-cdn.net/~/a.js"),
        ("file://wsl.localhost/Ubuntu/home/ada/a.js", "file://wsl.localhost/Ubuntu/~/a.js"),
        ("/mnt/d/Users/ada/a.js", "~/a.js"),
        ("/nfs/home/ada/a.js", "~/a.js"),
        ("/root/a.js", "~/a.js"),
        ("py::main:/home/ada/a.py", "py::main:~/a.py"),
        (r"C:\Users\ada\a.js", r"C:~\a.js"),
        ("file:///C:/Users/ada/a.js", "file:///C:~/a.js"),
        ("pptr:evaluate;run%20(%2Fhome%2Fada%2Fa.js%3A1%3A2)", "pptr:evaluate;run (~/a.js:1:2)"),
        ("pptr:evaluate;file%3A%2F%2F%2Fhome%2Fada%2Fa.mjs", "pptr:evaluate;file:///~/a.mjs"),
    ]);
}

#[test]
fn ordinary_paths_and_the_hashed_names_of_bundles_stay() {
    for url in [
        "",
        "node:fs",
        "/opt/a.js",
        "src/home/a/b.js",
        "../home/Banner.js",
        "webpack://app/./pages/home/hero/a.js",
        "https://a.test/home/ada/a.js",
        "https://a.test/my%20app/C%23/gr%C3%B6%C3%9Fe.js",
        "https://a.test/main.9f86d081884c7d659a2feaa0c55ad015.chunk.js",
        "https://a.test/assets/index-BxT3_a-Q9zLm2Kp7.mjs",
        "https://a.test/9f86d081884c/ReactServerComponentsRuntime/a.js",
        "https://a.test/blog/2026-01-31-ten-tips-for-html5-and-css3/index.html",
        "https://a.test/npm/@scope/react-dom@18.2.0-rc.1/logo@2x.js",
        "file:///srv/node_modules/.pnpm/@babel+core@7.24.0_supports-color@8.1.1/a.js",
        "https://a.test/auth/login/session/keys.js",
        "blob:https://a.test/3f2a9c1b-7d4e-4a55-9e01-123456789012",
        "chrome-extension://aapocclcgogkmnckokdopfmhonfmgoek/a.js",
        "pptr:evaluate;run%20(%2Fsrv%2Fa.js%3A1%3A2)",
        "pptr:internal",
        "https://a.test/auth/oauth2/hockey/a1b2c3/keys/ed25519/sessions/2024-keynote/a.js",
        "https://a.test/token/refresh/password/forgot-password/a.js",
        "https://a.test/9f86d081884c7d659a2feaa0c55ad015.wasm.br",
        "https://a.test/9f86d081884c7d659a2feaa0c55ad015.framework.js.unityweb",
        "https://a.test//home/index.js",
        "https://a.test/c%23-guide/foo@v1.2.3-beta.rc/a.js",
        "webpack://app/home/components/Banner.js",
        "/srv/app/home/components/Banner.js",
    ] {
        assert_eq!(redactor().url(url), (url.to_owned(), 0));
    }
}

#[test]
fn the_hash_tells_scripts_apart_and_depends_on_the_key() {
    let hash = |key, url| Redactor::with_key([key; 16]).url(url).1;
    assert_eq!(hash(1, "load?m=a"), hash(1, "load?m=a"));
    assert_ne!(hash(1, "load?m=a"), hash(1, "load?m=b"));
    assert_ne!(hash(1, "load?m=a"), hash(2, "load?m=a"));
}

#[test]
fn a_stored_frame_becomes_what_a_new_one_would_be() {
    let (name, url) = ("get /u/ada@a.test/", "https://a.test/a.js;sid=1");
    let position = |url: &str| Some(Position { url: url.into(), line: 1, column: 1 });
    let stored = Frame {
        url: url.into(),
        position: position(url),
        ..Frame::named(FrameKind::Javascript, name)
    };
    let mut frames = [Arc::new(stored)];
    redactor().stored_frames(&mut frames);
    let new = Frame::of_function(name, url, &redactor());
    assert_eq!(*frames[0], Frame { position: position("https://a.test/a.js"), ..new });
    assert_eq!(frames[0].name, "get /u/[redacted]/");
}

fn encode(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_wrapping_lets_a_secret_through(
        inner in "https://a/a[?#]k=SECRET|https://u:SECRET@a/|https://a/a;k=SECRET|https://a/SECRET@a\\.test/|file:///home/SECRET/a|data:,SECRET",
        wrappers in prop::collection::vec(("https://p/[a-z]{1,3}/|pptr:evaluate;|view-source:", 0..3), 0..4),
    ) {
        let url = wrappers.into_iter().fold(inner, |url, (wrapper, encodings)| {
            wrapper + &(0..encodings).fold(url, |url, _| encode(&url))
        });
        let shown = redactor().url(&url).0;
        prop_assert!(!shown.contains("SECRET"), "{url} is shown as {shown}");
    }

    #[test]
    fn any_text_is_redacted_without_growing_past_a_bound(text in "([a-c1é/\\\\:;=@.#?( ]|%[0-9A-F]{2}|home|data:|https:|key){0,30}") {
        prop_assert!(redactor().url(&text).0.len() <= 10 * text.len());
    }
}
