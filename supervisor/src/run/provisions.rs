//! What a sandbox gets from the host, besides its shared folders.

use std::ffi::OsString;
use std::path::PathBuf;

use hb_guest::message::CaBundle;

use super::{Run, variables};
use crate::backend::Backend;
use crate::failure::Failure;
use crate::home::Home;
use crate::spec::User;
use crate::tools::{CHROMIUM_VARIABLE, Tools, warn_of_writable_programs};
use crate::{ca, shared_folder};

pub(super) struct Provisions<'a> {
    pub(super) user: User,
    pub(super) home: Option<Home>,
    pub(super) tools: Tools<'a>,
    pub(super) ca: CaBundle,
    pub(super) git_settings: Vec<u8>,
    pub(super) env: Vec<(OsString, OsString)>,
}

impl<'a> Provisions<'a> {
    /// `private` are hb's own files, which no tool may bring along.
    pub(super) async fn gather<B: Backend>(
        run: &'a Run,
        home: Option<Home>,
        private: &'a [PathBuf],
    ) -> Result<Self, Failure> {
        let Run { options, roots, proxy } = run;
        let user = run.user();
        let is_browser = options.proxy.policy.for_browser;
        let given = variables::with_placeholders(&options.env, proxy)?;
        warn_of_writable_programs(roots);
        let mut tools = Tools::new(roots, private);
        if options.shows_tools {
            tools.add_toolchains();
        }
        // These are the user's to override. Below, only the user's Chromium is given its real path.
        let mut env = std::mem::take(&mut tools.variables);
        let chromium = given
            .iter()
            .rfind(|(name, _)| name == CHROMIUM_VARIABLE)
            .map(|(_, path)| path.as_os_str());
        if B::RUNS_HOST_PROGRAMS && (is_browser || options.shows_tools || chromium.is_some()) {
            tools.add_browsers(chromium);
        }
        env.extend(given.into_iter().chain(std::mem::take(&mut tools.variables)));
        let git_settings = async {
            if is_browser { Vec::new() } else { shared_folder::git_user_settings(roots).await }
        };
        // git answers while the bundle is made.
        let (git_settings, ca) = tokio::join!(biased; git_settings, async { ca::bundle(proxy) });
        Ok(Self { user, home, tools, ca: ca?, git_settings, env })
    }
}
