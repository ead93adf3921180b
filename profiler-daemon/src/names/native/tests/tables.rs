use super::{LIBRARIES, file_with};
use crate::{
    names::{
        build_cache::BuildCache,
        layer::Failure,
        native::{Build, elf::Elf, holds_chrome, symbols::Symbols},
    },
    process::FileId,
};
use proptest::{prelude::*, sample::Index};
use renderprof_core::profile::{Category, FrameKind};
use std::{
    fs::{self, File},
    rc::Rc,
};
use tempfile::TempDir;

fn build_of(file: &File, cache: &BuildCache) -> Option<Build> {
    let (elf, id) = (Rc::new(Elf::open(file)?), FileId { device: 0, inode: 0 });
    Some(Build::read(elf, &file.metadata().unwrap(), id, cache))
}

#[test]
fn builtins_and_handlers_end_where_their_sizes_say() {
    for library in &*LIBRARIES {
        let build = build_of(&file_with(&library.stripped), &BuildCache::default()).unwrap();
        let blob = library.address_of("blob");
        let at = |index: u64, offset| {
            build
                .builtin(blob + 64 * (index * library.stride % 20) + offset)
                .map(|frame| (frame.kind, frame.name))
        };
        assert_eq!(at(13, 0), Some((FrameKind::Builtin, "ArrayPrototypePush".into())));
        assert_eq!(at(17, 39), Some((FrameKind::Handler, "Add".into())));
        assert_eq!(at(19, 0), Some((FrameKind::Handler, "Add.Wide".into())));
        assert_eq!(at(17, 40), None);

        let handlers = [[2, 3], [0, 3], [9, 0]].map(|code| build.tables.builtins.handler_of(code));
        assert_eq!(handlers, [Some("LdarHandler".into()), Some("AddWideHandler".into()), None]);
    }
}

#[test]
fn functions_get_names_from_tables_and_categories_from_trace_labels() {
    for library in &*LIBRARIES {
        let build = build_of(&file_with(&library.stripped), &BuildCache::default()).unwrap();
        for (symbol, name, category) in [
            ("load_miss", "Runtime_LoadIC_Miss", Some(Category::Runtime)),
            ("compile_lazy", "Runtime_CompileLazy", Some(Category::Compile)),
            ("json_parse", "Builtin_JsonParse", Some(Category::Runtime)),
            ("get_title", "Document.title", Some(Category::Dom)),
            ("set_title", "set Document.title", Some(Category::Dom)),
            ("get_width", "Document.width", Some(Category::Dom)),
            ("recalculate", "", Some(Category::Style)),
            ("folded", "", None),
            ("ambiguous", "", None),
        ] {
            let start = library.address_of(symbol);
            let frame = build.function(start + 17);
            assert_eq!((&*frame.name, frame.category), (name, category), "{symbol}");
            assert!(!name.is_empty() || frame.file_offset == start, "{symbol}");
        }
        let name_at = |symbol| build.function(library.address_of(symbol) + 4).name;
        assert_eq!(["cold", "after_cold"].map(name_at), ["Runtime_Cold", ""]);
    }
}

#[test]
fn each_damaged_table_fails_its_own_check_and_is_not_cached() {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let library = &LIBRARIES[1];
    let whole = build_of(&file_with(&library.stripped), &BuildCache::default()).unwrap();
    assert_eq!(whole.tables.failures, []);
    assert_eq!(whole.tables.operand_counts, [6, 4, 3, 3, 2, 0, 3, 3, 1, 1, 2, 1]);
    for (spoiled, check) in [
        (b"DeoptimizationEntry_Eager".to_vec(), "builtin-names"),
        (words(&[64 * 7, 40, 1]), "builtin-sizes"),
        ([[0xcc; 24], [0x90; 24]].concat(), "builtin-code"),
        (b"LoadIC_Miss".to_vec(), "runtime-functions"),
        (b"JsonParse".to_vec(), "cpp-builtins"),
        (b"Document\0".to_vec(), "bindings"),
        (b"RasterTask".to_vec(), "trace-labels"),
        (words(&[0, 3, 3, 1]), "operand-counts"),
    ] {
        let mut bytes = library.stripped.clone();
        let place = memchr::memmem::find(&bytes, &spoiled).expect(check);
        bytes[place] = b'x';
        let folder = TempDir::new().unwrap();
        let cache = BuildCache { folder: Some(folder.path().to_owned()) };
        let build = build_of(&file_with(&bytes), &cache).unwrap();
        assert_eq!(Vec::from_iter(build.tables.failures.iter().map(Failure::check)), [check]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{check}");
    }
}

#[test]
fn the_cache_serves_the_same_file_only_and_may_be_damaged() {
    let (library, folder) = (&LIBRARIES[0], TempDir::new().unwrap());
    let cache = BuildCache { folder: Some(folder.path().to_owned()) };
    let name_in = |file: &File| {
        build_of(file, &cache).unwrap().function(library.address_of("load_miss")).name
    };
    let file = file_with(&library.stripped);
    name_in(&file);
    let cached = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let edited = fs::read_to_string(&cached).unwrap().replace("LoadIC_Miss", "Cached");
    fs::write(&cached, &edited).unwrap();
    assert_eq!(name_in(&file), "Runtime_Cached");
    assert_eq!(name_in(&file_with(&library.stripped)), "Runtime_LoadIC_Miss");
    fs::write(&cached, &edited[..edited.len() / 2]).unwrap();
    assert_eq!(name_in(&file), "Runtime_LoadIC_Miss");
}

#[test]
fn a_symbol_that_runs_past_the_last_address_names_nothing() {
    let (mut bytes, start) = (LIBRARIES[0].whole.clone(), LIBRARIES[0].address_of("load_miss"));
    let name_in =
        |bytes: &[u8]| Symbols::of_elf(&Elf::open(&file_with(bytes))?)?.function_at(start + 5);
    assert_eq!(name_in(&bytes), Some(("load_miss".to_owned(), start)));
    // A symbol's size follows its address.
    let (words, _) = bytes.as_chunks_mut();
    let symbol = words.iter().rposition(|word| *word == start.to_le_bytes()).unwrap();
    words[symbol + 1] = u64::MAX.to_le_bytes();
    assert_eq!(name_in(&bytes), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_file_gives_frames_within_it(
        which in 0..2_usize,
        changes in prop::collection::vec((any::<Index>(), prop_oneof![any::<u64>(), 0..0x5000_u64, Just(u64::MAX)]), 1..40),
    ) {
        let mut bytes = LIBRARIES[which].stripped.clone();
        let (words, _) = bytes.as_chunks_mut();
        let in_use: Vec<_> = (0..words.len()).filter(|index| words[*index] != [0; 8]).collect();
        for (index, word) in changes {
            words[*index.get(&in_use)] = word.to_le_bytes();
        }
        let file = file_with(&bytes);
        prop_assert!(!holds_chrome(&file));
        let symbols = Elf::open(&file).as_ref().and_then(Symbols::of_elf);
        let build = build_of(&file, &BuildCache::default());
        for offset in (0x1000..0x1800).step_by(61) {
            let frame = build.as_ref().map(|build| build.builtin(offset).unwrap_or_else(|| build.function(offset)));
            prop_assert!(frame.is_none_or(|frame| frame.file_offset <= offset && frame.name.len() < 300));
            prop_assert!(symbols.as_ref().and_then(|symbols| symbols.function_at(offset)).is_none_or(|(name, _)| name.len() <= 4096));
        }
    }
}

#[test]
fn code_with_several_symbols_gets_the_shortest_and_says_if_they_are_different_functions() {
    let whole = Symbols::of_elf(&Elf::open(&file_with(&LIBRARIES[0].whole)).unwrap()).unwrap();
    let name = |symbol| whole.frame_at(whole.address_of(symbol).unwrap(), "").unwrap().name;
    assert_eq!(
        ["grow", "_ZN3BoxC1Ev", "_ZN3Box4sizeEv"].map(name),
        ["grow", "Box::Box", "Box::size [or identical code]"]
    );
}
