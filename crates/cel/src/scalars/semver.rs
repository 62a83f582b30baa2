//! Semantic versions.

/// The fields are declared in their order of precedence. The build does not count, so it is not kept.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Semver {
    pub numbers: [u64; 3],
    released: bool,
    pre_release: Vec<Identifier>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Semver {
    /// A lenient reading allows a `v`, leading zeros, and a missing minor or patch number.
    pub fn parse(text: &str, lenient: bool) -> Option<Self> {
        let text = text.strip_prefix('v').filter(|_| lenient).unwrap_or(text);
        let (rest, build) = text
            .split_once('+')
            .map_or((text, None), |(rest, build)| (rest, Some(build)));
        let (core, pre_release) = rest
            .split_once('-')
            .map_or((rest, None), |(core, pre)| (core, Some(pre)));
        if build.is_some_and(|build| !build.split('.').all(is_identifier)) {
            return None;
        }
        let mut numbers = core
            .split('.')
            .map(|part| number(part, lenient))
            .collect::<Option<Vec<_>>>()?;
        if lenient && core == text && numbers.len() < 3 {
            numbers.resize(3, 0);
        }
        let identifiers = pre_release
            .into_iter()
            .flat_map(|pre| pre.split('.'))
            .map(|part| match part {
                _ if is_digits(part) => number(part, false).map(Identifier::Number),
                _ => is_identifier(part).then(|| Identifier::Word(part.into())),
            });
        Some(Self {
            numbers: numbers.try_into().ok()?,
            released: pre_release.is_none(),
            pre_release: identifiers.collect::<Option<_>>()?,
        })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn number(text: &str, leading_zeros: bool) -> Option<u64> {
    text.parse()
        .ok()
        .filter(|_| is_digits(text) && (leading_zeros || text == "0" || !text.starts_with('0')))
}
