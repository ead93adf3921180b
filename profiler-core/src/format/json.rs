//! Pieces for reading JSON as a stream, where most of it is of no interest and of any shape.

use super::json_mending::Mended;
use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
        value::MapAccessDeserializer,
    },
};
use std::{
    cell::Cell,
    fmt,
    io::{BufReader, Read},
    marker::PhantomData,
};

/// V8 keeps 255 frames of a stack.
const MAX_NESTING: u32 = 300;
const MAX_LARGE_VALUES: u32 = 100_000;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    static LARGE_VALUES: Cell<u32> = const { Cell::new(0) };
}

/// Every type that holds itself must do so through [`Deep`]. What is skipped takes no stack.
/// It also says whether the text lacked its closing bracket.
pub fn read<Value: DeserializeOwned>(input: impl Read) -> serde_json::Result<(Value, bool)> {
    let mut input = Mended::new(input);
    let mut source = serde_json::Deserializer::from_reader(BufReader::new(&mut input));
    LARGE_VALUES.set(0);
    source.disable_recursion_limit();
    let value = Value::deserialize(&mut source).and_then(|value| source.end().map(|()| value));
    drop(source);
    value.map(|value| (value, input.has_closed_the_list)).map_err(|cause| {
        match input.has_closed_the_list && cause.is_syntax() {
            true => Error::custom(format!("its JSON is cut short in line {}", cause.line())),
            false => cause,
        }
    })
}

/// The objects of an array. Any other value counts as an array of itself.
pub struct Objects<Object>(pub Vec<Object>);

impl<Object> Default for Objects<Object> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, Object: Deserialize<'de>> Deserialize<'de> for Objects<Object> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        let mut objects = Vec::new();
        each(|element: Any<Object>| objects.extend(element.object())).deserialize(source)?;
        Ok(Self(objects))
    }
}

/// Counts `LEVELS` toward the limit on nesting.
pub struct Deep<Value, const LEVELS: u32>(pub Value);

impl<'de, Value: Deserialize<'de>, const LEVELS: u32> Deserialize<'de> for Deep<Value, LEVELS> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        let outer = NESTING.get();
        if outer + LEVELS > MAX_NESTING {
            return Err(Error::custom(format!(
                "it nests deeper than the limit of {}",
                MAX_NESTING / LEVELS
            )));
        }
        NESTING.set(outer + LEVELS);
        let value = Value::deserialize(source);
        NESTING.set(outer);
        value.map(Self)
    }
}

/// A thread or a process. Even as `{}` it takes kilobytes, so a document has only so many.
pub struct Large<Value>(pub Box<Value>);

impl<'de, Value: Deserialize<'de>> Deserialize<'de> for Large<Value> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        if LARGE_VALUES.replace(LARGE_VALUES.get() + 1) >= MAX_LARGE_VALUES {
            return Err(Error::custom("it is over the limit of 100,000 threads and processes"));
        }
        Box::deserialize(source).map(Self)
    }
}

/// A value of any shape. An array is skipped.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Any<Object = IgnoredAny> {
    #[default]
    Nothing,
    /// Or a boolean.
    Number(f64),
    Text(String),
    Object(Object),
}

impl<Object> Any<Object> {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// Empty if it is none.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    pub fn object(self) -> Option<Object> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// A number, or text that is one.
    pub fn id(&self) -> Option<u32> {
        self.number().map(|number| number as u64 as u32).or_else(|| self.text().parse().ok())
    }

    /// The same for equal numbers, and for equal text.
    pub fn key(&self) -> String {
        self.number().map_or_else(|| self.text().to_owned(), |number| number.to_string())
    }
}

impl<'de, Object: Deserialize<'de>> Deserialize<'de> for Any<Object> {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        source.deserialize_any(AnyVisitor(None::<fn(Self)>, PhantomData))
    }
}

/// Given a function, it passes an array's elements to that.
pub struct AnyVisitor<Object, Take>(Option<Take>, PhantomData<Object>);

/// Reads an array element by element. Any other value but null counts as an array of itself.
pub fn each<Object, Take: FnMut(Any<Object>)>(take: Take) -> AnyVisitor<Object, Take> {
    AnyVisitor(Some(take), PhantomData)
}

impl<'de, Object: Deserialize<'de>, Take: FnMut(Any<Object>)> DeserializeSeed<'de>
    for AnyVisitor<Object, Take>
{
    type Value = ();

    fn deserialize<Source: Deserializer<'de>>(
        mut self,
        source: Source,
    ) -> Result<(), Source::Error> {
        match (source.deserialize_any(AnyVisitor(self.0.as_mut(), PhantomData))?, self.0) {
            (Any::Nothing, _) | (_, None) => {}
            (value, Some(mut take)) => take(value),
        }
        Ok(())
    }
}

impl<'de, Object: Deserialize<'de>, Take: FnMut(Any<Object>)> Visitor<'de>
    for AnyVisitor<Object, Take>
{
    type Value = Any<Object>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<Failure>(self) -> Result<Self::Value, Failure> {
        Ok(Any::Nothing)
    }

    fn visit_bool<Failure>(self, value: bool) -> Result<Self::Value, Failure> {
        Ok(Any::Number(value.into()))
    }

    fn visit_i64<Failure>(self, value: i64) -> Result<Self::Value, Failure> {
        Ok(Any::Number(value as f64))
    }

    fn visit_u64<Failure>(self, value: u64) -> Result<Self::Value, Failure> {
        Ok(Any::Number(value as f64))
    }

    fn visit_f64<Failure>(self, value: f64) -> Result<Self::Value, Failure> {
        Ok(Any::Number(value))
    }

    fn visit_str<Failure>(self, value: &str) -> Result<Self::Value, Failure> {
        Ok(Any::Text(value.to_owned()))
    }

    fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Self::Value, Map::Error> {
        Object::deserialize(MapAccessDeserializer::new(map)).map(Any::Object)
    }

    fn visit_seq<List: SeqAccess<'de>>(self, mut list: List) -> Result<Self::Value, List::Error> {
        match self.0 {
            Some(mut take) => {
                while let Some(element) = list.next_element()? {
                    take(element);
                }
            }
            None => while list.next_element::<IgnoredAny>()?.is_some() {},
        }
        Ok(Any::Nothing)
    }
}
