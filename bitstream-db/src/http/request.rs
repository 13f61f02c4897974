//! A request to a remote database, before it has a URL or a signature.

use reqwest::Method;

pub(crate) struct Request<'a> {
    pub method: Method,
    pub resource: Resource<'a>,
    /// The names are in lower case.
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub(crate) enum Resource<'a> {
    /// A path from the database's root.
    File(&'a str),
    /// One page of the list of a folder's files. `continuation` is S3's token for the next page.
    #[cfg(feature = "publish")]
    Listing { folder: &'a str, continuation: Option<&'a str> },
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: Method, path: &'a str) -> Self {
        Self { method, resource: Resource::File(path), headers: Vec::new(), body: None }
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn path(&self) -> &'a str {
        match self.resource {
            Resource::File(path) => path,
            #[cfg(feature = "publish")]
            Resource::Listing { folder, .. } => folder,
        }
    }
}
