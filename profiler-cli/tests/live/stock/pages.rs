//! Which page the time goes to.

use crate::{
    Recording,
    support::{build::Build, self_samples, stock::Stock, web},
};
use serde_json::{Value, json};

fn renderer_of(recording: &Recording, page: &str) -> Value {
    recording.ask(&["top", "--by", "process", "--page", page])["rows"][0]["pid"].take()
}

#[test]
fn of_three_origins_the_spinning_one_ranks_first_though_it_shares_a_renderer() {
    // Another port is another origin of the same site, and so shares its renderer.
    let (host, spinning) = (web::origin(), web::second_origin());
    let apart = web::site(2);
    for build in Build::of_debian() {
        // A frame from another site may be taken for hidden, and have its timers slowed.
        let mut browser = Stock::start(&build, &["--disable-background-timer-throttling"]);
        let tab = browser.open(&format!("{host}/busy.html#10"));
        let frames = format!(
            "Promise.all([embed('{spinning}/busy.html#60'), embed('{apart}/busy.html#25')])"
        );
        browser.evaluate(&tab, &frames);
        let recording = Recording::during(&mut browser, &[], |browser| {
            _ = browser.evaluate(&tab, "wait(3000)")
        });

        let top = recording.ask(&["top", "--by", "page"]);
        let rows = top["rows"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap());
        let ranked: Vec<_> = rows.filter(|name| name.starts_with("http")).collect();
        assert_eq!(ranked, [&spinning, &apart, &host], "{top}");
        assert_eq!(top["rows"][0]["name"], spinning);
        let shared = renderer_of(&recording, &host);
        assert!(
            renderer_of(&recording, &spinning) == shared
                && renderer_of(&recording, &apart) != shared
        );
        assert!(self_samples(&top, &format!("(several pages) pid {shared}")) > 0, "{top}");
    }
}

#[test]
fn printing_a_page_with_no_script_shows_layout_under_that_page() {
    let text = "<table><tr><td>Some words that have to be wrapped<td>and a few more</table>";
    let long_page = format!("data:text/html,{}", text.repeat(1500));
    for build in Build::of_debian() {
        let mut browser = Stock::start(&build, &[]);
        let tabs = [web::url("document.html"), long_page.clone(), long_page.clone() + "."]
            .map(|url| browser.open(&url));
        let recording = Recording::during(&mut browser, &[], |browser| {
            tabs.iter().for_each(|tab| _ = browser.call(Some(tab), "Page.printToPDF", json!({})));
        });

        let top = recording.ask(&["top", "--by", "page"]);
        let names = top["rows"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap());
        let has_layout =
            |page: &&str| self_samples(&recording.ask(&["top", "--page", page]), "[layout]") > 20;
        let mut printed: Vec<_> =
            names.filter(|name| !name.starts_with('[')).filter(has_layout).collect();
        printed.sort_unstable();
        let [first, second, served] = printed[..] else { panic!("{top}") };
        assert_eq!(served, web::origin());
        for page in [first, second] {
            assert_eq!(page, format!("(no origin) pid {}", renderer_of(&recording, page)));
        }
    }
}

#[test]
fn an_isolated_worlds_script_belongs_to_its_page_among_several() {
    let mut browser = Stock::start(&Build::installed(), &[]);
    let tab = browser.open(&web::url("idle.html"));
    browser.evaluate(&tab, &format!("embed('{}/idle.html')", web::second_origin()));
    let frame =
        browser.call(Some(&tab), "Page.getFrameTree", json!({}))["frameTree"]["frame"].take();
    let world =
        browser.call(Some(&tab), "Page.createIsolatedWorld", json!({"frameId": frame["id"]}));
    let spin = "(function apart() { for (const end = Date.now() + 1500; Date.now() < end;); })()";
    let recording = Recording::during(&mut browser, &[], |browser| {
        let parameters = json!({"expression": spin, "contextId": world["executionContextId"]});
        browser.call(Some(&tab), "Runtime.evaluate", parameters);
    });
    let top = recording.ask(&["top", "--page", &web::origin()]);
    assert!(self_samples(&top, "apart") > 1000, "{}", recording.ask(&["top", "--by", "page"]));
}
