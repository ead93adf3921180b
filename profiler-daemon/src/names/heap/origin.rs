//! Which origin a function ran for.

use super::{
    layout::OriginLayout,
    object::Object,
    text::{HeapString, StringTable},
};
use renderprof_core::profile::origin_of;

/// The hexadecimal digits of an agent cluster's id.
const CLUSTER_DIGITS: usize = 32;
const MAX_TOKEN_UNITS: u32 = 700;
const SHARED_OBJECTS_END: u32 = 1 << 16;

/// A NativeContext's own map leads back to it. So does that of `null`, as its prototype, but a
/// NativeContext's map is not among V8's first objects, which all pages share.
pub fn native_context(context_map: Object<'_>, field: u32) -> Option<Object<'_>> {
    let context = context_map.field(field)?;
    let leads_back = context.field(0)?.word(field)? == context.pointer();
    (leads_back && context.map()? >= SHARED_OBJECTS_END).then_some(context)
}

/// Blink gives each context a security token: its origin and its agent cluster's id. A page
/// with no origin has an object there, and an isolated world has more after its page's token.
/// The inner `None` is for a page with no host, such as a file that may read other files.
pub fn in_token(token: Object<'_>, table: Option<StringTable>) -> Option<Option<String>> {
    let token = HeapString::of(token).filter(|token| token.length <= MAX_TOKEN_UNITS)?;
    let token = token.text(table)?.start(MAX_TOKEN_UNITS)?;
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'A'..=b'F');
    let mut runs = token.as_bytes().split_inclusive(|byte| !is_digit(byte));
    let mut end = 0;
    runs.find_map(|run| {
        // The digits of a port run on into the id.
        let digits = run.iter().take_while(|byte| is_digit(byte)).count();
        let origin = token.get(..end + digits.saturating_sub(CLUSTER_DIGITS));
        end += run.len();
        let is_id = digits >= CLUSTER_DIGITS && run.get(digits).is_none_or(u8::is_ascii_lowercase);
        let origin = origin.filter(|_| is_id)?;
        let is_scheme = |text: &str| text.bytes().all(|byte| byte.is_ascii_lowercase());
        match origin.strip_suffix("://") {
            Some(scheme) => is_scheme(scheme).then_some(None),
            None => origin_of(origin).filter(|plain| plain == origin).map(Some),
        }
    })
}

/// `None` if the map is no context's any more.
pub fn of_context(
    context_map: Object<'_>,
    layout: &OriginLayout,
    table: Option<StringTable>,
) -> Option<Option<String>> {
    let context = native_context(context_map, layout.native_context)?;
    Some(in_token(context.field(layout.security_token)?, table).flatten())
}
