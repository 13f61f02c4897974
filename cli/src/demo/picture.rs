//! The demo's input: the user's picture, or a drawn one.

use std::path::Path;

use anyhow::{Result, ensure};
use image::{DynamicImage, GrayImage, ImageDecoder, ImageReader, Luma};

/// The 16-bit gradients of a larger picture would not fit one buffer of the virtual board.
const MAX_PIXELS: u64 = 1 << 27;

/// Reads a picture, converts it to grey, and turns it upright as a viewer would. The format is taken from
/// the file's content, not from its name.
pub fn read(path: &Path) -> Result<GrayImage> {
    let mut decoder = ImageReader::new(std::io::BufReader::new(std::fs::File::open(path)?))
        .with_guessed_format()?
        .into_decoder()?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels),
        "it is {width}x{height}, and the demo takes 1 to {MAX_PIXELS} pixels"
    );
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_luma8())
}

/// Draws a chip on a circuit board. It has strong edges, weak edges, and a gentle gradient with no edges.
pub fn draw() -> GrayImage {
    GrayImage::from_fn(640, 480, |column, row| {
        let (x, y) = (column as i32 - 320, row as i32 - 240);
        let (along, across) = (x.abs().min(y.abs()), x.abs().max(y.abs()));
        let is_near = |(at_x, at_y): (i32, i32), radius: i32| {
            (x - at_x).pow(2) + (y - at_y).pow(2) < radius.pow(2)
        };
        let is_on_pin = along < 100 && (along + 7) % 30 < 14;
        let is_on_via =
            along < 100 && ((along + 15) % 30 - 15).pow(2) + (across - 205).pow(2) < 11 * 11;
        let is_on_cell = across < 70 && (x + 70) % 36 < 32 && (y + 70) % 36 < 32;
        let shade = match across {
            ..120 if is_near((-95, -95), 11) => 200,
            ..120 if is_on_cell => 150,
            ..120 => 10,
            120..150 if is_on_pin => 250,
            _ if is_on_via => 230,
            150..205 if is_on_pin => 145 + x / 16,
            _ if [-270, 270].iter().any(|&x| is_near((x, 190), 24) || is_near((x, -190), 24)) => {
                240
            }
            _ => 100 + x / 16,
        };
        Luma([shade as u8])
    })
}
