import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from visionair_data.photos import decoding
from visionair_data.photos.photo import find_photos, read_metadata, read_photo
from visionair_data.photos.srgb import to_linear, to_srgb
from visionair_model.errors import InputError

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"]
MP4 = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom\0\0\4\x08mdat" + bytes(range(256)) * 4


def quadrants():
    colours = np.array([[(200, 60, 60), (60, 180, 80)], [(70, 90, 200), (220, 210, 90)]], np.uint8)
    return Image.fromarray(colours.repeat(32, 0).repeat(48, 1))


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_content_decides_the_format_not_the_name(tmp_path, format):
    path = tmp_path / "photo.jpg"
    path.write_bytes(saved(quadrants(), format, quality=95))
    assert difference(read_photo(path).pixels, quadrants()) < 4


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_exactly_once(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(quadrants(), exif=exif))))
    pixels = read_photo(saved(quadrants(), format, exif=exif.tobytes(), quality=95)).pixels
    assert pixels.flags.c_contiguous
    assert difference(pixels, upright) < 4


def test_shrinking_averages_and_never_enlarges():
    stripes = np.tile(np.array([0, 0, 240], np.uint8), (900, 640))
    content = saved(Image.fromarray(stripes))
    assert np.array_equal(read_photo(content).pixels, np.full((300, 640, 3), 80))
    assert read_photo(content, max_side_px=None).pixels.shape == (900, 1920, 3)
    assert read_photo(content, max_side_px=5000).pixels.shape == (900, 1920, 3)


def test_a_motion_photo_is_its_still_and_a_video_is_refused():
    still = saved(quadrants(), "JPEG")
    assert np.array_equal(read_photo(still + MP4).pixels, read_photo(still).pixels)
    with pytest.raises(InputError, match="not a readable JPEG"):
        read_photo(MP4)


def test_only_the_first_picture_of_an_mpo_is_read():
    gain_map = Image.new("RGB", (24, 16))
    content = saved(quadrants(), "MPO", save_all=True, append_images=[gain_map], quality=95)
    assert difference(read_photo(content).pixels, quadrants()) < 4


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_parts_are_black_whatever_hides_under_them(mode):
    image = Image.new("RGBA", (8, 8), (255, 255, 255, 255))
    image.paste((255, 255, 255, 0), (0, 0, 4, 8))
    pixels = read_photo(saved(image.convert(mode))).pixels
    assert (pixels[:, :4].max(), pixels[:, 4:].min()) == (0, 255)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_sixteen_bits_are_scaled_not_clipped(shape):
    content = cv2.imencode(".png", np.full(shape, 100 * 257, np.uint16))[1].tobytes()
    assert np.array_equal(read_photo(content).pixels, np.full((8, 8, 3), 100))


def test_cmyk_keeps_its_colours():
    content = saved(quadrants().convert("CMYK"), "JPEG", quality=95)
    assert difference(read_photo(content).pixels, quadrants()) < 4


def test_a_heic_may_declare_p3_without_a_profile():
    tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    p3_red = Image.new("RGB", (64, 64), (234, 51, 35))  # sRGB's pure red, in Display P3
    pixels = read_photo(saved(p3_red, "HEIF", quality=100, **tags)).pixels
    assert np.abs(pixels.mean(axis=(0, 1)) - (255, 0, 0)).max() < 10


def test_hdr_encoding_is_refused_not_read_as_a_washed_out_photo():
    tags = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
    with pytest.raises(InputError, match="HDR"):
        read_photo(saved(quadrants(), "HEIF", **tags))


def with_code_points(format, image, primaries, transfer):
    if format == "PNG":
        content = saved(image)
        return content[:33] + png_chunk(b"cICP", bytes([primaries, transfer, 0, 1])) + content[33:]
    content = saved(image, "AVIF", quality=100)
    at = content.index(b"colrnclx") + 8
    return content[:at] + struct.pack(">HH", primaries, transfer) + content[at + 4 :]


@pytest.mark.parametrize("format", ["AVIF", "PNG"])
def test_other_formats_state_their_colours_as_heic_does(format):
    p3_red = Image.new("RGB", (64, 64), (234, 51, 35))
    pixels = read_photo(with_code_points(format, p3_red, 12, 13)).pixels
    assert np.abs(pixels.mean(axis=(0, 1)) - (255, 0, 0)).max() < 10
    for transfer in (16, 18):
        with pytest.raises(InputError, match="HDR"):
            read_photo(with_code_points(format, p3_red, 9, transfer))


JPEG_KINDS = [{}, {"optimize": True}, {"restart_marker_rows": 1}, {"progressive": True}]


def speckled():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8))


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
def test_a_jpeg_cut_short_is_refused_although_it_has_an_end_marker(options, share):
    content = saved(speckled(), "JPEG", **options)
    cut = content[: int(share * len(content))]
    for ending in (b"\xff\xd9", bytes(len(content)) + b"\xff\xd9"):
        with pytest.raises(InputError, match="cut short"):
            read_photo(cut + ending)


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("level", [0, 128])
def test_a_whole_jpeg_is_read_although_its_lower_half_is_flat(options, level):
    image = Image.new("RGB", (640, 480), (level,) * 3)
    image.paste(quadrants())
    content = saved(image, "JPEG", **options)
    tables = content.index(b"\xff\xdb")
    for whole in (
        content,
        content + b"dhav\xff\xd9",
        content[:tables] + bytes(9) + content[tables:],
    ):
        assert np.array_equal(read_photo(whole).pixels, Image.open(io.BytesIO(content)))


def test_an_unreadable_profile_counts_as_srgb():
    assert np.array_equal(read_photo(saved(quadrants(), icc_profile=b"junk")).pixels, quadrants())


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def test_a_png_in_linear_light_is_encoded():
    content = saved(Image.new("RGB", (4, 4), (128, 128, 128)))
    linear = content[:33] + png_chunk(b"gAMA", struct.pack(">I", 100_000)) + content[33:]
    assert read_photo(linear).pixels[0, 0].tolist() == [188, 188, 188]


def test_the_srgb_curve_matches_the_standard_and_inverts():
    levels = np.arange(256, dtype=np.uint8)
    assert to_linear(levels)[[0, 10, 128, 255]] == pytest.approx([0, 0.003035, 0.21586, 1], 1e-3)
    assert np.array_equal(to_srgb(to_linear(levels)), levels)
    assert to_srgb(np.array([-1.0, 2.0])).tolist() == [0, 255]


def test_a_200_megapixel_photo_opens():
    content = saved(Image.new("L", (16320, 12240), 90), "JPEG")
    assert np.array_equal(read_photo(content).pixels, np.full((480, 640, 3), 90))


@pytest.mark.parametrize("side", [16_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = saved(Image.new("RGB", (1, 1)))
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    with pytest.raises(InputError, match="more than 250 megapixels"):
        read_photo(content[:8] + header + content[33:])


def test_too_many_bytes_are_refused_unread(tmp_path):
    with (path := tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(decoding.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=r"huge\.jpg: larger than 250 MB"):
        read_photo(path)


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_short_is_refused_by_name(tmp_path, format):
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    content = saved(Image.fromarray(noise), format)
    (path := tmp_path / "half.jpg").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"half\.jpg: .*copy it again"):
        read_photo(path)


@pytest.mark.parametrize("read", [read_photo, read_metadata])
def test_what_is_no_photo_gets_its_cause(tmp_path, read):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>")
    causes = {
        "empty.jpg": "is empty",
        "page.jpg": "not a readable",
        "gone": "no such",
        "": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)


@pytest.fixture(scope="module", params=FORMATS)
def small_file(request):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2025:06:01 12:00:00"
    return saved(quadrants(), request.param, exif=exif.tobytes())


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_corrupted_file_is_read_or_refused_in_one_line(small_file, changes):
    content = bytearray(small_file)
    for position, value in changes:
        content[position % len(content)] = value
    try:
        outcome = read_photo(bytes(content)).pixels.shape[2] == 3
    except InputError as error:
        outcome = "\n" not in str(error)
    assert outcome


def test_finding_photos_skips_hidden_files_but_not_a_hidden_root(tmp_path):
    root = tmp_path / ".camera"
    wanted = [root / "a" / "2.HEIC", root / "b.jpeg", root / "c.png" / "1.webp"]
    folders = (".thumbnails", "a/@eaDir/2.HEIC", "#recycle", "$RECYCLE.BIN", "__MACOSX")
    unwanted = [root / "._b.jpeg", root / "notes.txt", *(root / name / "1.jpg" for name in folders)]
    for path in wanted + unwanted:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert find_photos(root) == wanted
    with pytest.raises(InputError, match="not a folder"):
        find_photos(tmp_path / "gone")


def test_every_real_phone_file_is_read(real_data):
    paths = find_photos(real_data / "phone-photos")
    shapes = {path.name: read_photo(path).pixels.shape for path in paths}
    assert len(shapes) == 23
    assert shapes["galaxy-s24-blank.heic"] == (296, 640, 3)
    assert shapes["galaxy-j3-rotated.jpg"] == (640, 480, 3)
    assert shapes["iphone-gainmap.jpg"] == (512, 384, 3)


def test_the_real_orientations_agree(real_data):
    first, *others = (
        read_photo(real_data / "phone-photos" / f"orientation-{number}.jpg").pixels
        for number in range(1, 9)
    )
    assert max(difference(first, other) for other in others) < 2


def test_an_ultra_hdr_photo_in_p3_matches_its_srgb_conversion(real_data):
    path = real_data / "phone-photos" / "pixel6-ultrahdr-park.jpg"
    with Image.open(path) as image:
        profile = io.BytesIO(image.info["icc_profile"])
        unconverted = image.resize((640, 482), Image.Resampling.BOX)
    converted = ImageCms.profileToProfile(unconverted, profile, ImageCms.createProfile("sRGB"))
    sky = np.s_[:150]
    pixels = read_photo(path).pixels[sky]
    assert difference(pixels, np.asarray(converted)[sky]) < 1
    assert difference(pixels, np.asarray(unconverted)[sky]) > 3


@pytest.mark.parametrize("name", ["iphone-gainmap.jpg", "launchpad-no-exif.jpg"])
def test_profiles_with_and_without_srgbs_curve_convert_as_little_cms_does(real_data, name):
    with Image.open(real_data / "phone-photos" / name) as image:
        profile = image.info["icc_profile"]
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8))
    exact = ImageCms.profileToProfile(colours, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    pixels = read_photo(saved(colours, "PNG", icc_profile=profile)).pixels
    assert np.abs(pixels - np.asarray(exact, int)).max() <= 1
