//! Removes secrets from names as frames are made, so that nothing downstream ever holds one.

mod home;
mod url;
mod words;

use super::{Annotations, Frame, FrameKind};
use foldhash::HashMap;
use siphasher::sip::SipHasher13;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Redactor {
    key: Option<[u8; 16]>,
}

impl Redactor {
    /// The key must stay secret: with it, a guess at a removed text can be checked.
    pub fn with_key(key: [u8; 16]) -> Self {
        Self { key: Some(key) }
    }

    /// One that keeps everything goes on doing so.
    pub fn rekeyed(self, key: [u8; 16]) -> Self {
        Self { key: self.key.map(|_| key) }
    }

    pub fn keep_everything() -> Self {
        Self { key: None }
    }

    /// The URL or path to show, and a hash of the whole one if that differs.
    pub fn url(&self, url: &str) -> (String, u64) {
        self.replace(url, url::without_secrets)
    }

    /// Text that is secret as a whole.
    pub fn secret(&self, text: &str) -> (String, u64) {
        self.replace(text, |_| String::new())
    }

    fn replace(&self, text: &str, strip: impl FnOnce(&str) -> String) -> (String, u64) {
        let Some(key) = &self.key else { return (text.to_owned(), 0) };
        let shown = strip(text);
        let hash = (shown != text).then(|| SipHasher13::new_with_key(key).hash(text.as_bytes()));
        (shown, hash.unwrap_or(0))
    }

    /// For a frame that was stored, perhaps under the rules of an earlier version.
    pub fn stored_frame(&self, frame: &mut Frame) {
        if let Some(clean) = self.redacted(frame, &mut HashMap::default()) {
            *frame = clean;
        }
    }

    /// Like [`Self::stored_frame`], and quicker for many.
    pub fn stored_frames(&self, frames: &mut [Arc<Frame>]) {
        let mut urls = HashMap::default();
        for frame in frames.iter_mut().take_while(|_| self.key.is_some()) {
            if let Some(clean) = self.redacted(frame, &mut urls) {
                *frame = Arc::new(clean);
            }
        }
    }

    pub fn stored_annotations(&self, Annotations { markers, deopts, .. }: &mut Annotations) {
        markers.iter_mut().for_each(|marker| marker.name = self.words(&marker.name));
        deopts.iter_mut().for_each(|deopts| self.stored_frame(&mut deopts.function));
    }

    /// `None` if it holds no secret. `urls` has what became of those that were met before.
    fn redacted(&self, frame: &Frame, urls: &mut HashMap<String, (String, u64)>) -> Option<Frame> {
        let mut changed = |url: &String| {
            if !urls.contains_key(url) {
                urls.insert(url.clone(), self.url(url));
            }
            urls.get(url).filter(|(_, hash)| *hash != 0).cloned()
        };
        let url = changed(&frame.url);
        let position_url = frame.position.as_ref().and_then(|position| changed(&position.url));
        let is_source =
            frame.kind == FrameKind::Regexp && !frame.name.starts_with(Frame::REGEXP_IN);
        let may_hold_url =
            !is_source && memchr::memchr3(b'/', b':', b'%', frame.name.as_bytes()).is_some();
        let name = may_hold_url.then(|| self.words(&frame.name)).filter(|name| *name != frame.name);
        if url.is_none() && position_url.is_none() && name.is_none() {
            return None;
        }
        let mut frame = Frame { name: name.unwrap_or_else(|| frame.name.clone()), ..frame.clone() };
        if let Some((url, hash)) = url {
            frame.url = url;
            // An earlier hash is of the whole URL, as a new frame's is.
            frame.redacted_hash = Some(frame.redacted_hash).filter(|it| *it != 0).unwrap_or(hash);
        }
        if let Some((position, (url, _))) = frame.position.as_mut().zip(position_url) {
            position.url = url;
        }
        Some(frame)
    }
}
