//! Pages whose samples have no script that tells their origin.

use super::for_each_build;
use crate::{
    Recording,
    support::{self_samples, stock::Stock, web},
};
use serde_json::json;

#[test]
fn after_a_navigation_within_a_site_layout_belongs_to_the_page_that_is_shown() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let (tab, shown) = (browser.open(&web::url("busy.html#20")), web::second_origin());
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "wait(500)");
            browser.navigate(&tab, &format!("{shown}/tables.html"));
            browser.evaluate(&tab, "wait(1500).then(layOut).then(() => wait(2000))");
        });
        let layout = |page: &[&str]| {
            self_samples(&recording.ask(&[&["top", "--by", "category"], page].concat()), "layout")
        };
        let (all, own) = (layout(&[]), layout(&["--page", &shown]));
        assert!(all > 100 && 100 * own >= 95 * all, "{}", recording.ask(&["top", "--by", "page"]));
    });
}

#[test]
fn sandboxed_and_srcdoc_frames_belong_to_the_page_that_holds_them() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("tables.html"));
        browser.evaluate(&tab, &format!("embed('{}/idle.html')", web::second_origin()));
        let recording = Recording::during(&mut browser, &[], |browser| {
            browser.evaluate(&tab, "hold({sandbox: 'allow-scripts'}, 'sandboxed')");
            browser.evaluate(&tab, "hold({}, 'plain')");
        });
        let (all, own) =
            (recording.ask(&["top"]), recording.ask(&["top", "--page", &web::origin()]));
        for name in ["sandboxed", "plain"] {
            let [all, own] = [&all, &own].map(|top| self_samples(top, name));
            assert!(all > 300 && own == all, "{name}: {}", recording.ask(&["top", "--by", "page"]));
        }
    });
}

#[test]
fn a_page_that_runs_no_script_has_its_origin() {
    for_each_build(|build| {
        let mut browser = Stock::start(build, &[]);
        let tab = browser.open(&web::url("document.html"));
        let recording = Recording::during(&mut browser, &[], |browser| {
            for width in 0..20 {
                let size = json!({"width": 400 + 20 * width, "height": 600, "deviceScaleFactor": 1, "mobile": false});
                browser.call(Some(&tab), "Emulation.setDeviceMetricsOverride", size);
                browser.call(Some(&tab), "Page.getLayoutMetrics", json!({}));
            }
        });
        let top = recording.ask(&["top", "--by", "category", "--page", &web::origin()]);
        assert!(self_samples(&top, "layout") > 50, "{}", recording.ask(&["top", "--by", "page"]));
    });
}
