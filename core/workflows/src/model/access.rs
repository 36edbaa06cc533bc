//! The model that the settings name, and what its endpoint may receive.

use hb_api::model::{Endpoint, Price};
use hb_api::request::Environment;
use hb_api::{Code, Fault, Result};
use hb_model::{ModelClient, Screenshots};
use hb_store::settings::Settings;

use crate::caller::variable;

/// A client for an endpoint that the user allows to receive the text of pages.
pub struct ModelAccess {
    pub(crate) client: ModelClient,
    pub(crate) screenshots: Screenshots,
}

impl ModelAccess {
    /// `env` is the caller's environment, which has the API key and the endpoint.
    pub fn from_settings(settings: &Settings, env: &Environment) -> Result<Self> {
        let endpoint = Endpoint::from_env(|name| variable(env, name))?;
        if !endpoint.is_listed_in(&settings.page_text_to) {
            let site = endpoint.site();
            let message = format!("The settings do not let {site} receive the text of pages.");
            let next = format!(
                "The user can add \"{site}\" to page_text_to, and to pictures_to, in settings.toml."
            );
            return Err(Fault::new(Code::Model, message, next));
        }
        let screenshots = match endpoint.is_listed_in(&settings.pictures_to) {
            true => Screenshots::Allowed,
            false => Screenshots::Forbidden,
        };
        let model = settings.model.trim();
        let price = Price::of(model, &settings.prices)?;
        let client = ModelClient::new(endpoint, model, price, settings.upstream_ca.as_deref())?;
        Ok(Self { client, screenshots })
    }
}
