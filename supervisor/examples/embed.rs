//! Starts a run, relays its stdio, and answers its holds: `embed [OPTIONS] -- COMMAND…`.

use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use hb_control::{Client, Event, Hold};
use tokio::io::{copy, stdout};
use tokio::process::Command;

/// A real program would ask its user here.
fn decide(hold: &Hold) -> bool {
    hold.method == "POST" && hold.preview == "item=42"
}

async fn answer_holds(socket: &std::path::Path) -> Result<(), hb_control::Error> {
    // The socket is there a moment after the start. Holds that came before are sent on connecting.
    let mut client = loop {
        match Client::connect(socket).await {
            Ok(client) => break client,
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    while let Some(event) = client.next_event().await? {
        if let Event::Hold(hold) = event {
            let allow = decide(&hold);
            eprintln!(
                "{} {} {}",
                if allow { "allowing" } else { "denying" },
                hold.method,
                hold.url
            );
            match client.answer(&hold.id, allow, None).await {
                // It was settled meanwhile.
                Err(hb_control::Error::Refused(_)) => {}
                answered => answered?,
            }
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("control.sock");
    let mut run = Command::new("hb-supervisor")
        .args(["run".as_ref(), "--control".as_ref(), socket.as_os_str()])
        .args(std::env::args_os().skip(1))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut input, mut output) = run.stdin.take().zip(run.stdout.take()).ok_or("no pipes")?;
    tokio::spawn(async move { answer_holds(&socket).await });
    tokio::spawn(async move { copy(&mut tokio::io::stdin(), &mut input).await });
    copy(&mut output, &mut stdout()).await?;
    let status = run.wait().await?.code().unwrap_or(1);
    drop(folder);
    // Returning would wait for the read of stdin.
    std::process::exit(status)
}
