//! The page and its content security policy, which `scripts/build-web` makes.

pub const PAGE: &str = include_str!("../../web/dist/page.html");
pub const POLICY: &str = include_str!("../../web/dist/policy.txt");
