//! The name of an image, checked so that it is safe in the path of an API call.

use crate::failure::Failure;

pub(crate) struct ImageName<'a> {
    pub(crate) repository: &'a str,
    /// A tag or a digest. It defaults to `latest`, since an engine would otherwise pull every tag.
    pub(crate) tag: &'a str,
}

impl<'a> ImageName<'a> {
    pub(crate) fn parse(name: &'a str) -> Result<Self, Failure> {
        let is_valid = |component: &str| {
            component.starts_with(|first: char| first.is_ascii_alphanumeric())
                && component
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._-:@".contains(&byte))
        };
        if !name.split('/').all(is_valid) {
            let cause = format!("\"{name:.200}\" is not a valid image name");
            return Err(Failure::new(cause, "write NAME or NAME:TAG"));
        }
        let tagged = name.split_once('@').or(name.rsplit_once(':'));
        let (repository, tag) =
            tagged.filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        Ok(Self { repository, tag })
    }
}
