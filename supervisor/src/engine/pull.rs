//! Pulls an image from its registry.

use std::collections::HashMap;
use std::io::IsTerminal;

use bollard::models::ProgressDetail;
use bollard::query_parameters::CreateImageOptions;
use futures_util::StreamExt;
use hb_policy::inert;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::stdio::stdin;
use rustix::termios::{QueueSelector, tcflush};

use super::image_name::ImageName;
use super::{Engine, error_message};
use crate::failure::Failure;

/// Asks the user whether to pull the image. Without a terminal, the answer is no.
pub(super) async fn confirm(name: &str) -> bool {
    if !stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return false;
    }
    // Discard what was typed before the question appeared.
    let _ = tcflush(stdin(), QueueSelector::IFlush);
    eprint!(
        "hb: there is no browser image yet, and it is a large download.\nFetch {}? [y/n] ",
        inert(name)
    );
    let reading = tokio::task::spawn_blocking(|| {
        let mut line = [0; 256];
        let length = rustix::io::read(stdin(), &mut line).unwrap_or(0);
        line.get(..length).unwrap_or_default().trim_ascii().to_ascii_lowercase()
    });
    reading.await.is_ok_and(|line| line == b"y" || line == b"yes")
}

/// Shows a progress bar if stderr is a terminal.
pub(crate) async fn pull(engine: &Engine, image: &str) -> Result<(), Failure> {
    let ImageName { repository, tag } = ImageName::parse(image)?;
    let options = CreateImageOptions {
        from_image: Some(repository.into()),
        tag: Some(tag.into()),
        ..Default::default()
    };
    let style = ProgressStyle::with_template("{msg:11} {wide_bar} {bytes}/{total_bytes}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_message("Fetching");
    let mut events = engine.api.create_image(Some(options), None, None);
    let mut layers = HashMap::new();
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| {
            bar.abandon();
            Failure::new(
                format!("cannot fetch {image}: {}", error_message(&error)),
                "check the engine's network, or make an image with `hb-supervisor image build browser`",
            )
        })?;
        let ProgressDetail { current, total } = event.progress_detail.unwrap_or_default();
        let (done, size) = layers.entry(event.id).or_insert((0, 0));
        match event.status.as_deref() {
            Some("Downloading") => (*done, *size) = (current.unwrap_or(0), total.unwrap_or(0)),
            Some("Download complete" | "Pull complete") => *done = *size,
            _ => continue,
        }
        let (done, size) =
            layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
        bar.set_length(size.max(0).cast_unsigned());
        bar.set_position(done.max(0).cast_unsigned());
        bar.set_message(if done < size { "Fetching" } else { "Unpacking" });
    }
    bar.finish_with_message("Fetched");
    Ok(())
}
