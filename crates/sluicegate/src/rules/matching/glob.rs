/// Text in which each `*` stands for anything, or nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Glob {
    Literal(Box<[u8]>),
    Wild { prefix: Box<[u8]>, middle: Box<[Box<[u8]>]>, suffix: Box<[u8]> },
}

impl Glob {
    pub(crate) fn new(text: &[u8]) -> Self {
        let parts: Vec<Box<[u8]>> = text.split(|&byte| byte == b'*').map(Box::from).collect();
        match &parts[..] {
            [prefix, middle @ .., suffix] => {
                Self::Wild { prefix: prefix.clone(), middle: middle.into(), suffix: suffix.clone() }
            }
            _ => Self::Literal(text.into()),
        }
    }

    #[inline]
    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(literal) => **literal == *text,
            Self::Wild { prefix, middle, suffix }
                if prefix.len() + middle.len() + suffix.len() == 0 =>
            {
                true
            }
            Self::Wild { prefix, middle, suffix } => {
                let inner = text.strip_prefix(&**prefix).and_then(|t| t.strip_suffix(&**suffix));
                // The leftmost place for each part leaves the most room for the rest.
                let rest = middle.iter().fold(inner, |rest, part| {
                    rest?.get(memchr::memmem::find(rest?, part)? + part.len()..)
                });
                rest.is_some()
            }
        }
    }

    /// What every matching text starts and ends with, if this has a wildcard.
    pub(crate) fn ends(&self) -> (&[u8], &[u8]) {
        match self {
            Self::Literal(_) => (&[], &[]),
            Self::Wild { prefix, suffix, .. } => (prefix, suffix),
        }
    }
}
