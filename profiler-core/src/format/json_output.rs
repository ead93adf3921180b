//! Pieces for writing JSON as a stream.

/// Writes an array from an iterator, which is never held in memory.
pub struct List<Items>(pub Items);

impl<Items: Iterator<Item: serde::Serialize> + Clone> serde::Serialize for List<Items> {
    fn serialize<Output: serde::Serializer>(
        &self,
        output: Output,
    ) -> Result<Output::Ok, Output::Error> {
        output.collect_seq(self.0.clone())
    }
}

/// Writes an object whose values are each of a type of its own. A last argument takes the place of its
/// closing brace.
macro_rules! write_object {
    ($output:expr, { $($key:literal: $value:expr),+ $(,)? } $(, $more:literal)?) => {{
        let mut separator = "{";
        $(
            write!($output, "{}\"{}\":", std::mem::replace(&mut separator, ","), $key)?;
            serde_json::to_writer(&mut *$output, &$value)?;
        )+
        let ending = [$($more,)? "}"][0];
        $output.write_all(ending.as_bytes())?;
    }};
}
pub(super) use write_object;
