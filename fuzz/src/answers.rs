//! What a command takes from a daemon, and a daemon from its ledger. An input's first byte says which.

use crate::{profiles, stored};
use prost::Message;
use renderprof_core::analysis::{
    Selection,
    stalls::{Stall, StallFinder, USUAL_LENGTH},
};
use renderprof_proto::wire;

const CHUNK: u8 = 0;
const STALL: u8 = 1;
const STALL_OF_LEDGER: u8 = 2;

pub fn seeds() -> Vec<Vec<u8>> {
    let (mut finder, all, mut seeds) =
        (StallFinder::new(USUAL_LENGTH), Selection::default(), Vec::new());
    let mut sow = |kind: u8, bytes: Vec<u8>| seeds.push([vec![kind], bytes].concat());
    stored::read_recording(stored::SLICE, &mut |chunk| {
        let messages = wire::encode_chunk(&chunk, &all, 1).chain(wire::encode_vitals(&chunk, &all));
        messages.for_each(|message| sow(CHUNK, message.encode_to_vec()));
        for stall in finder.add(&chunk) {
            sow(STALL, wire::encode_stall(&stall).encode_to_vec());
            sow(STALL_OF_LEDGER, serde_json::to_vec(&stall).unwrap());
        }
    });
    seeds
}

fn examine(stall: Stall) {
    _ = (stall.length(), stall.cause(), stall.function_share(), stall.function.location());
    wire::encode_stall(&stall);
}

pub fn read(bytes: &[u8]) {
    match bytes {
        [CHUNK, rest @ ..] => {
            let chunk = Message::decode(rest).ok().and_then(|it| wire::decode_chunk(it).ok());
            profiles::analyse(|sink| chunk.into_iter().for_each(sink));
        }
        [STALL, rest @ ..] => _ = Message::decode(rest).map(wire::decode_stall).map(examine),
        [STALL_OF_LEDGER, rest @ ..] => _ = serde_json::from_slice(rest).map(examine),
        _ => {}
    }
}
