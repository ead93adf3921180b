//! One slot of a NativeContext holds a string with the shape of Blink's security token.

use super::sole;
use crate::heap::{
    layout::OriginLayout,
    object::{Object, fields},
    origin,
    text::StringTable,
};

const MAP_BYTES: u32 = 40;
const NATIVE_CONTEXT_BYTES: u32 = 1200;

pub fn find(context_map: Object<'_>, table: Option<StringTable>) -> Option<OriginLayout> {
    // `null` passes for a NativeContext too, as its own map's prototype.
    fields(MAP_BYTES).find_map(|native_context| {
        let context = origin::native_context(context_map, native_context)?;
        let is_token = |slot: &u32| {
            context.field(*slot).and_then(|token| origin::in_token(token, table)).is_some()
        };
        let security_token = sole(fields(NATIVE_CONTEXT_BYTES).filter(is_token))?;
        Some(OriginLayout { native_context, security_token })
    })
}
