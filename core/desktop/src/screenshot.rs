//! Screenshots. They never contain the pixels of a window that is off limits.

use hb_api::Result;
use hb_policy::AppUse;
use jpeg_encoder::{ColorType, Encoder};
use x11rb_protocol::protocol::shape::{QueryExtentsReply, QueryExtentsRequest};
use x11rb_protocol::protocol::xproto::{
    GetImageRequest, GrabServerRequest, ImageFormat, UngrabServerRequest,
};

use crate::error::{desktop_error, invalid_call};
use crate::inspector::Inspector;
use crate::scene::Scene;
use crate::screen::{HEIGHT, WIDTH};
use crate::x11::Connection;

const JPEG_QUALITY: u8 = 85;
const GREY: Pixel = [128; 4];

const COLUMNS: usize = WIDTH as usize;
const ROWS: usize = HEIGHT as usize;

/// Blue, green, red and an unused byte.
type Pixel = [u8; 4];

/// The screen's pixels with the off-limits windows in grey, and the windows at the same moment.
pub(crate) struct Screenshot {
    pixels: Vec<Pixel>,
    pub(crate) scene: Scene,
}

/// The left, top, right and bottom edges of a non-empty rectangle on the screen.
#[derive(Clone, Copy)]
pub(crate) struct Region([usize; 4]);

impl Region {
    pub(crate) fn new(edges: [i16; 4]) -> Result<Self> {
        let edges @ [left, top, right, bottom] =
            edges.map(|edge| usize::try_from(edge).unwrap_or(usize::MAX));
        if left < right && top < bottom && right <= COLUMNS && bottom <= ROWS {
            return Ok(Self(edges));
        }
        Err(invalid_call(format!(
            "region must be left, top, right and bottom, within {WIDTH} by {HEIGHT}"
        )))
    }
}

impl Screenshot {
    pub(crate) async fn take(x11: &mut Connection, inspector: &Inspector) -> Result<Self> {
        // The grab keeps windows from moving between the reading of their positions and that of the pixels.
        x11.send(GrabServerRequest);
        let scene = inspector.scene(x11).await?;
        let requests = scene
            .windows
            .iter()
            .map(|window| QueryExtentsRequest { destination_window: window.id });
        let shapes = x11.batch(requests.collect::<Vec<_>>()).await?;
        let request = GetImageRequest {
            format: ImageFormat::Z_PIXMAP,
            drawable: x11.root,
            x: 0,
            y: 0,
            width: WIDTH,
            height: HEIGHT,
            plane_mask: !0,
        };
        let image = x11.call(request).await?.data;
        x11.send(UngrabServerRequest);
        x11.sync().await?;
        let original: &[Pixel] = image.as_chunks().0;
        if original.len() != COLUMNS * ROWS {
            return Err(desktop_error("its screenshot has the wrong size"));
        }
        Ok(Self { pixels: redacted(original, &scene, shapes), scene })
    }

    /// The whole screen, or one region enlarged to the screen's size.
    pub(crate) fn to_jpeg(&self, region: Option<Region>) -> Result<Vec<u8>> {
        match region {
            Some(region) => {
                let (pixels, size) = enlarged(&self.pixels, region);
                encode(&pixels, size)
            }
            None => encode(&self.pixels, [COLUMNS, ROWS]),
        }
    }
}

/// Paints from the bottom window up: an off-limits window in grey, and any window above one in its own pixels.
fn redacted(
    original: &[Pixel],
    scene: &Scene,
    shapes: Vec<Option<QueryExtentsReply>>,
) -> Vec<Pixel> {
    let mut pixels = original.to_vec();
    let mut has_grey = false;
    for (window, shape) in scene.windows.iter().zip(shapes).filter(|(window, _)| window.is_drawn) {
        let is_hidden = !window.ruling.tier.allows(AppUse::View);
        // A window that is not rectangular is not restored, since what lies below it shows through.
        if !is_hidden && (!has_grey || shape.is_none_or(|shape| shape.bounding_shaped)) {
            continue;
        }
        let [left, top, right, bottom] =
            window.edges.map(|edge| usize::try_from(edge).unwrap_or(0));
        let rows = pixels.chunks_mut(COLUMNS).zip(original.chunks(COLUMNS));
        for (row, original_row) in rows.take(bottom).skip(top) {
            for (pixel, original) in row.iter_mut().zip(original_row).take(right).skip(left) {
                *pixel = if is_hidden { GREY } else { *original };
            }
        }
        has_grey |= is_hidden;
    }
    pixels
}

/// Scales a region up to fit the screen's size, with bilinear interpolation.
fn enlarged(
    pixels: &[Pixel],
    Region([left, top, right, bottom]): Region,
) -> (Vec<Pixel>, [usize; 2]) {
    let [width, height] = [right - left, bottom - top].map(|length| length as f32);
    let scale = (f32::from(WIDTH) / width).min(f32::from(HEIGHT) / height);
    let size = [width, height].map(|length| (length * scale).round() as usize);
    // The two nearest rows or columns of the source, and the weight of each.
    let near = |at: usize, first: usize, end: usize| {
        let exact = ((at as f32 + 0.5) / scale - 0.5).max(0.0);
        let low = first + exact as usize;
        [(low.min(end - 1), 1.0 - exact.fract()), ((low + 1).min(end - 1), exact.fract())]
    };
    let blend = |at: usize| {
        let mut sum = [0.5f32; 4];
        for (row, row_weight) in near(at / size[0], top, bottom) {
            for (column, column_weight) in near(at % size[0], left, right) {
                let pixel = pixels.get(row * COLUMNS + column).unwrap_or(&GREY);
                sum.iter_mut().zip(pixel).for_each(|(sum, channel)| {
                    *sum += f32::from(*channel) * row_weight * column_weight
                });
            }
        }
        sum.map(|channel| channel as u8)
    };
    ((0..size[0] * size[1]).map(blend).collect(), size)
}

fn encode(pixels: &[Pixel], [width, height]: [usize; 2]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let encoded = Encoder::new(&mut bytes, JPEG_QUALITY).encode(
        pixels.as_flattened(),
        width as u16,
        height as u16,
        ColorType::Bgra,
    );
    encoded.map(|()| bytes).map_err(desktop_error)
}
