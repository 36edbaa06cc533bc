//! The size of the screen, and positions on it.

use hb_api::Result;

use crate::error::invalid_call;

pub(crate) const WIDTH: u16 = 1280;
pub(crate) const HEIGHT: u16 = 720;

/// x and y, in pixels from the top left corner.
pub(crate) type Point = [i16; 2];

pub(crate) fn check_on_screen(point @ [x, y]: Point) -> Result<Point> {
    if (0..WIDTH as i16).contains(&x) && (0..HEIGHT as i16).contains(&y) {
        return Ok(point);
    }
    Err(invalid_call(format!("{point:?} is outside the screen of {WIDTH} by {HEIGHT}")))
}
