//! One slot of a NativeContext holds a string with the shape of Blink's security token.

use crate::names::heap::{
    failure::LayoutFailure,
    layout::OriginLayout,
    object::{Object, fields},
    origin,
    text::StringTable,
};

const MAP_BYTES: u32 = 40;
const NATIVE_CONTEXT_BYTES: u32 = 1200;
/// In any context. A NativeContext has its global object there.
const EXTENSION: u32 = 16;

/// `None` if the page has no origin, and so can't teach where it would be.
pub fn find(
    context_map: Object<'_>,
    table: Option<StringTable>,
) -> Result<Option<OriginLayout>, LayoutFailure> {
    let cage = context_map.cage;
    let mut failure = LayoutFailure::NativeContext { map: context_map.outline(MAP_BYTES, cage) };
    for native_context in fields(MAP_BYTES) {
        let Some(context) = origin::native_context(context_map, native_context) else { continue };
        let is_token = |slot: &u32| {
            context.field(*slot).and_then(|token| origin::in_token(token, table)).is_some()
        };
        match Vec::from_iter(fields(NATIVE_CONTEXT_BYTES).filter(is_token))[..] {
            [security_token] => return Ok(Some(OriginLayout { native_context, security_token })),
            [] if has_default_token(context) => return Ok(None),
            ref tokens => {
                let context = context.outline(MAP_BYTES, cage);
                failure = LayoutFailure::SecurityToken { tokens: tokens.len(), context };
            }
        }
    }
    Err(failure)
}

/// V8 takes the global object for the token of a context that was given none.
fn has_default_token(context: Object<'_>) -> bool {
    let global = context.field(EXTENSION).map(Object::pointer);
    global.is_some()
        && fields(NATIVE_CONTEXT_BYTES).any(|slot| slot > EXTENSION && context.word(slot) == global)
}
