//! How the kernel gets to a path. Whoever can replace a step of the way decides where it ends.

use std::path::{Component, Path, PathBuf};

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;

/// No path in it leads through a link. Any of them may be missing.
pub(crate) struct Way {
    /// The folders and links that are passed, in order.
    pub(crate) steps: Vec<PathBuf>,
    pub(crate) end: PathBuf,
}

impl Way {
    pub(crate) fn to(path: &Path) -> Self {
        let mut way = Self { steps: Vec::new(), end: "/".into() };
        way.follow(&std::path::absolute(path).unwrap_or_default(), &mut 0);
        way.steps.retain(|step| *step != way.end);
        way
    }

    fn follow(&mut self, path: &Path, links: &mut usize) {
        for component in path.components() {
            match component {
                Component::RootDir => self.end = "/".into(),
                Component::ParentDir => drop(self.end.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    self.end.push(name);
                    self.steps.push(self.end.clone());
                    if let Some(destination) =
                        self.end.read_link().ok().filter(|_| *links < MAX_LINKS)
                    {
                        *links += 1;
                        self.end.pop();
                        self.follow(&destination, links);
                    }
                }
            }
        }
    }
}
