//! Pictures of the screen. None has the pixels of a window that is off limits.

use std::time::Duration;

use hb_browser::Result;
use hb_policy::AppUse;
use jpeg_encoder::{ColorType, Encoder};
use x11rb_protocol::protocol::shape::QueryExtentsRequest;
use x11rb_protocol::protocol::xproto::{
    GetImageRequest, GrabServerRequest, ImageFormat, UngrabServerRequest,
};

use crate::scene::Scene;
use crate::x::X;
use crate::{Desktop, Done, HEIGHT, WIDTH, broken, wrong};

const QUALITY: u8 = 85;
const GREY: Pixel = [128; 4];

const ACROSS: usize = WIDTH as usize;
const DOWN: usize = HEIGHT as usize;

/// Blue, green, red and a spare byte.
type Pixel = [u8; 4];

impl Desktop {
    /// The screen as it is, as a JPEG.
    pub async fn picture(&self) -> Result<Vec<u8>> {
        jpeg(&self.pixels(&mut self.x().await?).await?.0, [ACROSS, DOWN])
    }

    /// Returns once anything is drawn, or after `time`. Says which.
    pub async fn await_drawing(&self, time: Duration) -> Result<bool> {
        self.x().await?.await_drawing(time).await
    }

    pub(crate) async fn look(&self, x: &mut X, region: Option<[i16; 4]>) -> Result<Done> {
        let edges = region.map(|it| it.map(|edge| usize::try_from(edge).unwrap_or(usize::MAX)));
        if edges.is_some_and(|[left, top, right, bottom]| {
            left >= right || top >= bottom || right > ACROSS || bottom > DOWN
        }) {
            return Err(wrong(format!(
                "region is left, top, right and bottom, within {WIDTH} by {HEIGHT}"
            )));
        }
        x.settle().await?;
        let (pixels, scene) = self.pixels(x).await?;
        let (pixels, size) = match edges {
            Some(edges) => enlarged(&pixels, edges),
            None => (pixels, [ACROSS, DOWN]),
        };
        Ok(Done::Picture { jpeg: jpeg(&pixels, size)?, windows: scene.in_words() })
    }

    async fn pixels(&self, x: &mut X) -> Result<(Vec<Pixel>, Scene)> {
        x.send(GrabServerRequest);
        let scene = self.scene(x).await?;
        let windows = &scene.windows;
        let shapes = x
            .all(
                windows
                    .iter()
                    .map(|it| QueryExtentsRequest { destination_window: it.id })
                    .collect::<Vec<_>>(),
            )
            .await?;
        let request = GetImageRequest {
            format: ImageFormat::Z_PIXMAP,
            drawable: x.root,
            x: 0,
            y: 0,
            width: WIDTH,
            height: HEIGHT,
            plane_mask: !0,
        };
        let image = x.one(request).await?.data;
        x.send(UngrabServerRequest);
        x.sync().await?;
        let seen: &[Pixel] = image.as_chunks().0;
        if seen.len() != ACROSS * DOWN {
            return Err(broken("its picture has another size"));
        }
        let (mut shown, mut has_blanked) = (seen.to_vec(), false);
        for (window, shape) in windows.iter().zip(shapes).filter(|it| it.0.is_drawn) {
            let is_hidden = !window.ruling.tier.allows(AppUse::View);
            // What lies below a window that is no rectangle shows through it.
            if !is_hidden && (!has_blanked || shape.is_none_or(|it| it.bounding_shaped)) {
                continue;
            }
            let [left, top, right, bottom] =
                window.edges.map(|it| usize::try_from(it).unwrap_or(0));
            for (to, from) in
                shown.chunks_mut(ACROSS).zip(seen.chunks(ACROSS)).take(bottom).skip(top)
            {
                for (to, from) in to.iter_mut().zip(from).take(right).skip(left) {
                    *to = if is_hidden { GREY } else { *from };
                }
            }
            has_blanked |= is_hidden;
        }
        Ok((shown, scene))
    }
}

/// A part, scaled up to fit the screen's size.
fn enlarged(pixels: &[Pixel], [left, top, right, bottom]: [usize; 4]) -> (Vec<Pixel>, [usize; 2]) {
    let [across, down] = [right - left, bottom - top].map(|it| it as f32);
    let scale = (f32::from(WIDTH) / across).min(f32::from(HEIGHT) / down);
    let size = [across, down].map(|it| (it * scale).round() as usize);
    // The two nearest places in the source, and the weight of each.
    let near = |at: usize, first: usize, end: usize| {
        let exact = ((at as f32 + 0.5) / scale - 0.5).max(0.0);
        let low = first + exact as usize;
        [(low.min(end - 1), 1.0 - exact.fract()), ((low + 1).min(end - 1), exact.fract())]
    };
    let blend = |at: usize| {
        let mut sum = [0.5f32; 4];
        for (row, share) in near(at / size[0], top, bottom) {
            for (column, part) in near(at % size[0], left, right) {
                let pixel = pixels.get(row * ACROSS + column).unwrap_or(&GREY);
                sum.iter_mut()
                    .zip(pixel)
                    .for_each(|(sum, it)| *sum += f32::from(*it) * share * part);
            }
        }
        sum.map(|it| it as u8)
    };
    ((0..size[0] * size[1]).map(blend).collect(), size)
}

fn jpeg(pixels: &[Pixel], [across, down]: [usize; 2]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoded = Encoder::new(&mut bytes, QUALITY).encode(
        pixels.as_flattened(),
        across as u16,
        down as u16,
        ColorType::Bgra,
    );
    encoded.map(|()| bytes).map_err(broken)
}
