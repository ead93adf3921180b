//! What is known of a process, a sample or a frame, under the keys of OpenTelemetry's semantic
//! conventions. Where those have none, a key begins with `renderprof.`.

use crate::profile::{Category, Frame, FrameKind, Process, Sample};
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, any_value};
use std::borrow::Cow;

/// The labels that describe a resource, each with its key there. All others are a sample's, since they change.
const OF_RESOURCES: [(&str, &str); 9] = [
    ("service_name", "service.name"),
    ("browser_version", "service.version"),
    (Process::HOST_LABEL, "host.name"),
    ("user", "process.owner"),
    ("unit", "renderprof.unit"),
    ("container", "container.id"),
    ("namespace", "k8s.namespace.name"),
    ("pod", "k8s.pod.name"),
    ("container_name", "k8s.container.name"),
];
const USUAL_SERVICE: &str = "chrome";
/// On the wire, besides a key and a value.
const ATTRIBUTE_BYTES: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Value {
    Text(String),
    Texts(Vec<String>),
    Number(u32),
}

pub type List = Vec<(Cow<'static, str>, Value)>;

impl Value {
    pub fn bytes(&self) -> usize {
        ATTRIBUTE_BYTES
            + match self {
                Self::Text(text) => text.len(),
                Self::Texts(texts) => texts.iter().map(|text| ATTRIBUTE_BYTES + text.len()).sum(),
                Self::Number(_) => 0,
            }
    }
}

impl From<Value> for AnyValue {
    fn from(value: Value) -> Self {
        let value = match value {
            Value::Text(text) => any_value::Value::StringValue(text),
            Value::Number(number) => any_value::Value::IntValue(number.into()),
            Value::Texts(texts) => any_value::Value::ArrayValue(ArrayValue {
                values: texts.into_iter().map(|text| Value::Text(text).into()).collect(),
            }),
        };
        Self { value: Some(value) }
    }
}

/// What is empty or zero is not known, and is left out.
fn list<'a>(
    texts: impl IntoIterator<Item = (&'static str, &'a str)>,
    number: (&'static str, u32),
) -> List {
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let texts = texts.map(|(key, text)| (key.into(), Value::Text(text.to_owned())));
    texts.chain((number.1 > 0).then(|| (number.0.into(), Value::Number(number.1)))).collect()
}

pub fn of_process(process: &Process) -> List {
    let labelled = OF_RESOURCES.map(|(label, key)| {
        let usual = if key == "service.name" { USUAL_SERVICE } else { "" };
        (key, process.label(label).unwrap_or(usual))
    });
    let own = [
        ("process.executable.name", &*process.name),
        ("renderprof.process.type", &process.process_type),
    ];
    list(labelled.into_iter().chain(own), ("process.pid", process.pid))
}

pub fn of_sample(sample: &Sample<'_>, category: Category) -> List {
    let (thread, task) = (sample.thread, sample.task.as_ref().map_or("", |task| &task.kind));
    let texts = [
        ("thread.name", &*thread.name),
        ("renderprof.page", &thread.page),
        ("renderprof.category", category.word()),
        ("renderprof.task", task),
    ];
    let mut all = list(texts, ("thread.id", thread.tid));
    // A receiver may merge a sample's attributes with its resource's, and a label must not replace one of those.
    let is_free = |key: &str| {
        OF_RESOURCES.iter().all(|(label, _)| key != *label)
            && !["renderprof.", "thread.", "process.", "service.", "host.", "container.", "k8s."]
                .iter()
                .any(|start| key.starts_with(start))
    };
    let labels = thread.process.labels.iter().filter(|(key, _)| is_free(key));
    all.extend(labels.map(|(key, value)| (key.clone().into(), Value::Text(value.clone()))));
    all
}

pub fn of_frame(frame: &Frame) -> List {
    let kind = match frame.kind {
        FrameKind::Native => "native",
        FrameKind::Kernel => "kernel",
        kind if kind.is_v8() || kind == FrameKind::UnnamedJit => "v8js",
        _ => "",
    };
    let tier = frame.tier.map_or("", |tier| tier.word());
    list([("profile.frame.type", kind), ("renderprof.frame.tier", tier)], ("", 0))
}

pub fn bytes(all: &List) -> usize {
    all.iter().map(|(key, value)| key.len() + value.bytes()).sum()
}

pub fn of_resource(all: List) -> Vec<KeyValue> {
    let pair = |(key, value): (Cow<'_, str>, Value)| KeyValue {
        key: key.into(),
        value: Some(value.into()),
        ..Default::default()
    };
    all.into_iter().map(pair).collect()
}
