//! An image of about 270 MiB in 7 gzip layers.

use podrun_integration::Host;
use podrun_integration::oci::{Image, Layer};

pub(crate) const NAME: &str = "registry.test/large:1";

const FILES_OF_LAYERS: [usize; 7] = [7000, 5000, 3500, 2000, 1500, 700, 300];
const FILES_OF_DIRECTORY: usize = 20;
const LARGEST: usize = 900_000;

/// Adds `scale` times 20,000 files to `image`. They are pieces of a program, so they compress as
/// programs do.
pub(crate) fn with_files(mut image: Image, scale: usize) -> Image {
    let program = std::fs::read(podrun_integration::paths::programs().join("podrun")).unwrap();
    let mut at = 0;
    for (number, files) in FILES_OF_LAYERS.into_iter().enumerate() {
        let mut layer = Layer::new();
        for file in 0..files * scale {
            let directory = format!("{number}-{}", file / FILES_OF_DIRECTORY);
            if file % FILES_OF_DIRECTORY == 0 {
                layer = layer.dir(&directory);
            }
            let size = if file % 100 == 0 { LARGEST } else { 200 + file * 37 % 10_400 };
            at = (at + size) % (program.len() - LARGEST);
            layer = layer.file(&format!("{directory}/{file}"), &program[at..at + size]);
        }
        image = image.layer(layer.gzip());
    }
    image.name(NAME)
}

/// Writes it as an OCI archive, and returns that file's path.
pub(crate) fn write(host: &Host, image: &Image) -> String {
    let path = host.path("large.tar");
    image.write(&path);
    path
}
