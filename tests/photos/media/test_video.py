import av
import numpy as np
import pytest

from mmtopics import DataWarning, InputError, plots, read_corpus
from mmtopics.photos.features import clips
from mmtopics.photos.media import hdr, video
from tests.archives import BLUE, GREEN, RED, colour, halves, write_clip

SCENES = [RED, GREEN, BLUE, RED]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mpeg4"), ("a.mkv", "ffv1"), ("a.mts", "mpeg2video")]
)
def test_a_frame_is_the_one_showing_at_its_time(name, codec, tmp_path):
    path = write_clip(tmp_path / name, [halves(one, one) for one in SCENES], codec)
    assert video.duration(path) == pytest.approx(8, abs=0.1)
    times = [0, 1.9, 2.1, 5, 6.1, 7.99]
    seen = [colour(video.read_frame(path, time).getpixel((9, 9))) for time in times]
    assert seen == [SCENES[int(time // 2)] for time in times]


def test_a_phone_clip_is_upright_and_an_anamorphic_one_unsqueezed(tmp_path):
    turned = write_clip(tmp_path / "a.mp4", [halves(RED, BLUE)], matrix=(0, 1, -1, 0))
    frame = video.read_frame(turned, 1)
    assert (frame.size, colour(frame.getpixel((20, 9)))) == ((40, 80), RED)
    boxes = read_corpus(turned).boxes
    assert (boxes[:, :2] + boxes[:, 2:]).max(0).tolist() == [40, 80]
    wide = write_clip(tmp_path / "b.mp4", [halves(RED, BLUE)], pixel_shape=2)
    assert video.read_frame(wide, 1).size == (160, 40)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_clip_is_turned_and_mirrored_as_its_matrix_says(signs, swapped, tmp_path):
    stored, (x, y) = halves(RED, BLUE), signs
    stored.paste(halves(GREEN, GREEN), (0, 20))
    path = write_clip(
        tmp_path / "a.mp4", [stored], matrix=(0, y, x, 0) if swapped else (x, 0, 0, y)
    )
    expected = np.asarray(stored).swapaxes(0, int(swapped))[::y, ::x]
    assert np.abs(np.asarray(video.read_frame(path, 1), float) - expected).mean() < 8


# The signals for 18% grey and for white paper are those of ITU-R BT.2408, table 1.
@pytest.mark.parametrize(
    ("transfer", "grey", "white"), [(hdr.PQ, 0.38, 0.58), (hdr.HLG, 0.38, 0.75)]
)
def test_hdr_video_is_tone_mapped(transfer, grey, white, tmp_path):
    signals = np.array([[0] * 3, [grey] * 3, [white] * 3, [1] * 3, [white, grey, grey]])
    pixels = np.rint(65535 * signals).astype(np.uint16)[None].repeat(16, 0).repeat(16, 1)
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=80, height=16, pix_fmt="gbrp10le")
        stream.codec_context.color_trc = transfer
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb48le")))
        container.mux(stream.encode())
    black, mid, paper, peak, red = np.asarray(video.read_frame(tmp_path / "a.mkv", 0), int)[
        8, 8::16
    ]
    assert (black.max(), np.ptp(mid) <= 1, np.ptp(paper) <= 1) == (0, True, True)
    assert 95 < mid[0] < 125 < 225 < paper[0] < peak[0]
    assert red[0] > 225 > 100 > red[1]


def test_a_clip_is_one_document_or_timed_segments(tmp_path):
    write_clip(tmp_path / "a.mp4", [halves(one, one) for one in SCENES])
    rows = 'file,labels\na.mp4,all\n"a.mp4#t=2,4.5",part\n"a.mp4#t=9,10",late\n'
    (tmp_path / "t.csv").write_text(rows)
    with pytest.warns(DataWarning, match="no such time in its 8 seconds"):
        corpus = read_corpus(tmp_path / "t.csv")
    assert corpus.region_totals().tolist() == [4 * 8, 8]
    ids = read_corpus(tmp_path / "a.mp4", segment_seconds=3).ids
    assert ids == ("a.mp4#t=0,3", "a.mp4#t=3,6", "a.mp4#t=6,8")


def test_segments_tile_any_length_within_the_limit():
    for end in 10 ** np.random.default_rng(0).uniform(-2, 5, 50):
        starts, ends = np.transpose(clips.segments(0, end, 2))
        assert (starts[0], ends[-1]) == (0, round(end, 3))
        assert np.array_equal(starts[1:], ends[:-1])
        assert len(starts) <= clips.MAX_SEGMENTS


def test_a_playlist_under_a_videos_name_is_not_followed(tmp_path):
    write_clip(tmp_path / "real.mp4", [halves(RED, RED)])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(InputError, match="not a video"):
        video.duration(tmp_path / "list.mp4")


def test_a_plot_shows_a_clips_middle_frame(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [halves(one, one) for one in (RED, BLUE, RED)])
    (image,) = plots.gallery([clip]).axes[0].images
    assert image.get_array().mean((0, 1)).argmax() == 2


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_a_clip_plays_and_keeps_its_keywords_whatever_their_encoding(tmp_path, encoding):
    path, stored = tmp_path / "a.avi", "Café".encode(encoding)
    room = "#" * len(stored)
    with av.open(str(path), "w") as file:
        file.metadata.update(title=room, IKEY=f"{room};sea")
        stream = file.add_stream("mpeg4", 10, width=80, height=40)
        stream.metadata["title"] = room
        file.mux(stream.encode(av.VideoFrame.from_image(halves(RED, RED))) + stream.encode())
    path.write_bytes(path.read_bytes().replace(room.encode(), stored))
    assert colour(video.read_frame(path, 0).getpixel((9, 9))) == RED
    assert read_corpus(path).labels.words == ("Café", "sea")
