//! A sample whose leaf lies in a library with no frame pointers keeps its callers.

use super::Scene;
use crate::{
    builds::for_each_build,
    support::{daemon::Daemon, web},
};
use renderprof_core::profile::{Frame, FrameKind};
use serde_json::json;
use std::collections::BTreeMap;

fn is_in_libc(frame: &Frame) -> bool {
    ["libc.so", "libm.so", "libc-", "libm-"].iter().any(|name| frame.module.starts_with(name))
}

#[test]
fn samples_in_libc_and_libm_reach_the_root_through_their_function() {
    for_each_build(|build| {
        let mut scene = Scene::under(Daemon::start(&["--frequency=499"]), build, &[]);
        let page = scene.open();
        ["tangents(2000)", "copies(2000)"].iter().for_each(|call| scene.run(&page, call));
        let tab = scene.browser.open(&format!("{}/layout.html", web::site(2)));
        for _ in 0..4 {
            scene.browser.call(Some(&tab), "Page.captureScreenshot", json!({}));
            scene.browser.call(Some(&tab), "Page.printToPDF", json!({}));
        }
        scene.daemon.drain();
        let stalls = scene.stalls_since(&page, "10m");
        assert_eq!(
            Vec::from_iter(stalls.iter().map(|it| &it["function"]["name"])),
            ["tangents", "copies"]
        );

        let chunks = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(scene.daemon.chunks());
        let (mut whole, mut broken, mut in_functions) = (0, BTreeMap::<_, u32>::new(), 0);
        for (chunk, sample) in
            chunks.iter().flat_map(|chunk| chunk.samples().map(move |it| (chunk, it)))
        {
            let frames =
                Vec::from_iter(chunk.stack(&sample).filter(|it| it.kind != FrameKind::Kernel));
            if !frames.first().is_some_and(|leaf| is_in_libc(leaf)) {
                continue;
            }
            // The C library starts each thread, and calls the program's first function.
            let has_root = frames
                .last()
                .is_some_and(|root| is_in_libc(root) || root.module.starts_with("ld-"));
            let is_new_thread = chunk.stack(&sample).any(|it| it.name.starts_with("ret_from_fork"));
            let is_sound = frames.iter().all(|it| it.kind != FrameKind::Unknown);
            if has_root && is_sound && (is_new_thread || frames.iter().any(|it| !is_in_libc(it))) {
                whole += 1;
            } else {
                let ends = Vec::from_iter(
                    frames.iter().take(6).map(|it| format!("{} {}", it.name, it.location())),
                );
                *broken
                    .entry((
                        sample.thread.process.title(),
                        sample.thread.name.clone(),
                        frames.len(),
                        ends,
                    ))
                    .or_default() += 1;
            }
            in_functions += u32::from(frames.iter().any(|it| it.name == "copies"));
        }
        let failed: u32 = broken.values().sum();
        println!(
            "{whole} whole stacks, {in_functions} through their function, and {failed} others: {broken:?}"
        );
        assert!(in_functions > 500 && 99 * failed <= whole);
    });
}
