from fanout.media.frame import AUDIO, VIDEO
from fanout.packaging.lineup import Lineup, Piece
from fanout.packaging.remuxer import Remuxer
from loadgen.plan import make_clip


def test_sound_that_is_complete_before_the_first_picture_follows_the_start():
    clip = make_clip(150)
    pictures, sounds = ([f for f in clip.frames if f.kind == kind] for kind in (VIDEO, AUDIO))
    remuxer = Remuxer(Lineup(clip.headers, {VIDEO: pictures[0], AUDIO: sounds[0]}, False), "MP4")
    cuts = remuxer.add(Piece([pictures[0], *sounds[:2]], starts=True))
    cuts += remuxer.add(Piece([pictures[1]], starts=False))
    [(samples, starts)] = cuts
    assert (starts, [sample.kind for sample in samples]) == (True, [VIDEO, AUDIO])
