//! Positions in a tree, kept on the stack and spelt only when something is at fault.

use pintle_value::Path;

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Root,
    /// The path of something that is validated by itself, as a status or a default is.
    Apart(&'a str),
    Field(&'a Place<'a>, &'a str),
    Key(&'a Place<'a>, &'a str),
    Index(&'a Place<'a>, usize),
}

impl<'a> Place<'a> {
    pub fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    pub fn key(&'a self, key: &'a str) -> Self {
        Self::Key(self, key)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }

    /// Where validation started, and the path from there.
    pub fn split(&self) -> (Path, Path) {
        let below = |parent: &Place<'_>, step: &dyn Fn(Path) -> Path| {
            let (start, rest) = parent.split();
            (start, step(rest))
        };
        match self {
            Self::Root | Self::Apart(_) => (self.path(), Path::root()),
            Self::Field(parent, name) => below(parent, &|path| path.child(name)),
            Self::Key(parent, key) => below(parent, &|path| path.key(key)),
            Self::Index(parent, index) => below(parent, &|path| path.index(*index)),
        }
    }

    pub fn path(&self) -> Path {
        match self {
            Self::Root => Path::root(),
            Self::Apart(name) => Path::root().child(name),
            Self::Field(parent, name) => parent.path().child(name),
            Self::Key(parent, key) => parent.path().key(key),
            Self::Index(parent, index) => parent.path().index(*index),
        }
    }
}

impl From<Place<'_>> for Path {
    fn from(place: Place<'_>) -> Self {
        place.path()
    }
}
