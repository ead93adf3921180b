//! V8's name grammar and native symbols.
#![cfg(test)]

use proptest::prelude::*;
use renderprof_core::profile::{Frame, FrameKind, Redactor, Tier};

fn parse(name: &str) -> Frame {
    Frame::from_code_name(name, &Redactor::with_key([7; 16]))
}

#[test]
fn a_function_has_its_name_url_position_and_tier() {
    use Tier::*;
    for (logged, name, url, line, column, tier) in [
        (
            "JS:~draw https://a.test/app.js:12:9",
            "draw",
            "https://a.test/app.js",
            12,
            9,
            Interpreted,
        ),
        ("JS:^draw http://a.test:80/a.js:1:2", "draw", "http://a.test:80/a.js", 1, 2, Sparkplug),
        ("JS:o+draw a.js:1:2", "draw", "a.js", 1, 2, Maglev),
        ("JS:*'draw a.js:1:2", "draw", "a.js", 1, 2, Turbofan),
        ("JS:~*star a.js:1:2", "*star", "a.js", 1, 2, Interpreted),
        ("JS:~'quote a.js:1:2", "'quote", "a.js", 1, 2, Interpreted),
        ("JS:open a.js:1:2", "open", "a.js", 1, 2, Interpreted),
        ("JS:~get area :3:4", "get area", "", 3, 4, Interpreted),
        ("JS:~a b:1:2 file:///a.html:3:4", "a b:1:2", "file:///a.html", 3, 4, Interpreted),
        ("JS:~run /opt/My App/a.js:1:2", "run", "/opt/My App/a.js", 1, 2, Interpreted),
        (
            "JS:~f data:text/javascript,f(){ 'a b' }:1:12",
            "f",
            "data:text/javascript",
            1,
            12,
            Interpreted,
        ),
        ("JS:~GET /api/users /srv/a.js:1:2", "GET /api/users", "/srv/a.js", 1, 2, Interpreted),
        ("JS:~load http://a/?q http://b/:1:2", "load http://a/", "http://b/", 1, 2, Interpreted),
        ("Script:~ node:fs:1:1", "", "node:fs", 1, 1, Interpreted),
        ("Eval:~ :1:1", "", "", 1, 1, Interpreted),
        ("LazyCompile:*old lib/a.js:15", "old", "lib/a.js", 15, 0, Turbofan),
        ("JS:*bare", "bare", "", 0, 0, Turbofan),
    ] {
        let frame = parse(logged);
        let found = (frame.kind, &*frame.name, &*frame.url, frame.line, frame.column, frame.tier);
        assert_eq!(found, (FrameKind::Javascript, name, url, line, column, Some(tier)));
    }
}

#[test]
fn other_code_has_its_kind() {
    use FrameKind::*;
    for (logged, kind, name) in [
        ("BytecodeHandler:Add.Wide", Handler, "Add.Wide"),
        ("Builtin:CEntry_Return1", Builtin, "CEntry_Return1"),
        ("Stub:js-to-wasm:i:i", Stub, "js-to-wasm:i:i"),
        ("JS:wasm-function[3]-3-liftoff", Wasm, "wasm-function[3]"),
        ("JS:count-down-0-turbofan", Wasm, "count-down"),
        ("RegExp.< src: 'se'cret' flags: 'g'", Regexp, ""),
        ("RegExp.> src: 'secret' flags: ''", Regexp, ""),
        ("RegExp::secret", Regexp, ""),
        ("JIT$$handler", Jit, "JIT$$handler"),
        ("Script::Run", Jit, "Script::Run"),
    ] {
        let frame = parse(logged);
        assert_eq!((frame.kind, &*frame.name), (kind, name));
    }
}

#[test]
fn a_name_that_v8_cut_off_gets_no_invented_position() {
    let mut logged = format!("JS:~f data:,{}", "x".repeat(5000));
    logged.replace_range(4092.., ":1:2");
    let frame = parse(&logged);
    assert_eq!((&*frame.name, &*frame.url, frame.line), ("f", "data:", 0));
    let frame = parse(&format!("JS:~f app.js?{}", "x".repeat(5000)));
    assert_eq!((&*frame.name, &*frame.url), ("f", "app.js"));
}

#[test]
fn symbols_lose_their_parameters_and_builtins_get_the_names_that_v8_logs() {
    use FrameKind::*;
    for (symbol, kind, name) in [
        ("a::(anonymous ns)::b<c(d)>(e)", Native, "a::(anonymous ns)::b<c(d)>"),
        ("a::operator()(int (*)(int)) const", Native, "a::operator()"),
        ("unbalanced)", Native, "unbalanced)"),
        ("Builtins_AddWideHandler", Handler, "Add.Wide"),
        ("Builtins_AddExtraWideHandler", Handler, "Add.ExtraWide"),
        ("Builtins_ExtraWideHandler", Handler, "ExtraWide"),
        ("Builtins_ShortStarHandler", Handler, "Star0"),
        ("Builtins_ArrayMap", Builtin, "ArrayMap"),
    ] {
        let frame = Frame::from_symbol(symbol, "node");
        assert_eq!((frame.kind, &*frame.name), (kind, name));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_name_that_a_page_picks_lets_a_secret_through(
        tag in "JS:|Script:|Builtin:|Stub:|",
        name in "[a-z :/*~'#?\n-]{0,12}(data:|http://| /a/)?[a-z :/]{0,4}",
        url in "https://a/a\\?[a-z:/]{0,4}SECRET|https://u:SECRET@a/|data:,[a-z :/]{0,4}SECRET|/home/SECRET/a|file:///home/SECRET/a",
    ) {
        let frame = parse(&format!("{tag}{name} {url}:3:4"));
        prop_assert!(!format!("{frame:?}").contains("SECRET"), "{frame:?}");
    }

    #[test]
    fn any_text_is_some_frame(text in "(JS:|RegExp|Builtins_)?\\PC{0,30}") {
        prop_assert!(!parse(&text).display_name().is_empty());
        prop_assert!(!Frame::from_symbol(&text, "").display_name().is_empty());
    }
}
