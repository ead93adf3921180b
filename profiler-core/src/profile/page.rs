//! The names of pages: an origin, or else what is known and the renderer's pid.

/// Why a renderer's sample has no origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nameless {
    NoOrigin,
    /// It ran no script, in a renderer that has more than one origin.
    SeveralPages,
    /// The renderer's memory was not read.
    Unknown,
}

impl Nameless {
    fn reason(self) -> &'static str {
        match self {
            Self::NoOrigin => "(no origin)",
            Self::SeveralPages => "(several pages)",
            Self::Unknown => "(unknown page)",
        }
    }

    pub fn page(self, pid: u32) -> String {
        format!("{} pid {pid}", self.reason())
    }

    pub fn is_reason_of(self, page: &str) -> bool {
        page.starts_with(self.reason())
    }

    pub fn without_pid(page: &str) -> &str {
        page.rsplit_once(" pid ").map_or(page, |(reason, _)| reason)
    }

    pub fn is_name_of_one(page: &str) -> bool {
        page.starts_with('(')
    }
}

/// The origin of a URL as browsers spell it, if it has one.
pub fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.strip_prefix("blob:").unwrap_or(url).split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let is_made_of = |text: &str, signs: &str| {
        (1..=300).contains(&text.len())
            && text.chars().all(|sign| sign.is_ascii_alphanumeric() || signs.contains(sign))
    };
    if !is_made_of(scheme, "+-.") || !is_made_of(authority, "-._:[]") {
        return None;
    }
    let origin = format!("{scheme}://{authority}").to_ascii_lowercase();
    let default_port = match origin.split_once(':')?.0 {
        "http" => ":80",
        "https" => ":443",
        _ => "",
    };
    Some(origin.strip_suffix(default_port).unwrap_or(&origin).to_owned())
}

#[cfg(test)]
mod tests {
    use super::origin_of;

    #[test]
    fn an_origin_is_spelled_one_way() {
        for (url, origin) in [
            ("HTTPS://Ada:pw@A.test:443/x?y#z", Some("https://a.test")),
            ("http://a.test:443", Some("http://a.test:443")),
            ("http://[::1]:8080/", Some("http://[::1]:8080")),
            ("blob:http://a.test:80/1f", Some("http://a.test")),
            ("file:///a.html", None),
            ("data:text/html,http://a.test", None),
            ("http://a\x1b.test", None),
            ("a.test", None),
        ] {
            assert_eq!(origin_of(url).as_deref(), origin, "{url}");
        }
    }
}
