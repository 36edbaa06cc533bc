//! Draws a frame around the target of an action, in the picture that goes with its question.

use jpeg_encoder::{ColorType, Encoder};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

const QUALITY: u8 = 80;

/// A picture from the sandbox that is larger than this is left as it is.
const MAX_SIDE: usize = 4096;

/// The bands of the frame from the inside out, each with its distance from the target. White sets it off on any page.
const BANDS: [(f64, f64, [u8; 3]); 3] =
    [(2.0, 4.0, [255, 255, 255]), (4.0, 9.0, [230, 0, 126]), (9.0, 11.0, [255, 255, 255])];

/// `area` is the left edge, top edge, width and height. `None` if the picture cannot be read.
pub(super) fn outlined(jpeg: &[u8], [left, top, width, height]: [f64; 4]) -> Option<Vec<u8>> {
    let (mut pixels, [columns, rows]) = decode(jpeg)?;
    for (y, row) in (0..rows).map(f64::from).zip(pixels.chunks_exact_mut(3 * usize::from(columns)))
    {
        let vertical = (top - y).max(y - top - height);
        if BANDS.iter().all(|(_, end, _)| vertical >= *end) {
            continue;
        }
        for (x, pixel) in (0..columns).map(f64::from).zip(row.chunks_exact_mut(3)) {
            let distance = (left - x).max(x - left - width).max(vertical);
            if let Some((.., colour)) =
                BANDS.iter().find(|(start, end, _)| (*start..*end).contains(&distance))
            {
                pixel.copy_from_slice(colour);
            }
        }
    }
    let mut encoded = Vec::new();
    Encoder::new(&mut encoded, QUALITY).encode(&pixels, columns, rows, ColorType::Rgb).ok()?;
    Some(encoded)
}

/// The RGB pixels, the width and the height.
fn decode(jpeg: &[u8]) -> Option<(Vec<u8>, [u16; 2])> {
    let options = DecoderOptions::default()
        .jpeg_set_out_colorspace(ColorSpace::RGB)
        .set_max_width(MAX_SIDE)
        .set_max_height(MAX_SIDE);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options);
    let pixels = decoder.decode().ok()?;
    let info = decoder.info().filter(|info| info.width > 0)?;
    Some((pixels, [info.width, info.height]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_goes_around_the_target_and_leaves_the_rest() {
        let mut grey = Vec::new();
        Encoder::new(&mut grey, 90).encode(&[90; 3 * 200 * 100], 200, 100, ColorType::Rgb).unwrap();
        let (pixels, size) = decode(&outlined(&grey, [60.0, 30.0, 80.0, 40.0]).unwrap()).unwrap();
        assert_eq!(size, [200, 100]);
        let is_pink = |x: usize, y: usize| {
            let pixel = &pixels[3 * (200 * y + x)..];
            i32::from(pixel[0]) - i32::from(pixel[1]) > 100
        };
        assert_eq!(
            [(54, 50), (146, 50), (100, 24), (100, 76)].map(|(x, y)| is_pink(x, y)),
            [true; 4]
        );
        assert_eq!([(100, 50), (20, 50), (100, 95)].map(|(x, y)| is_pink(x, y)), [false; 3]);
        assert_eq!(outlined(b"no picture", [0.0; 4]), None);
    }
}
