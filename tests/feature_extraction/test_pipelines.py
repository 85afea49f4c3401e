"""The patch encoders with the real autoencoders inside, as the manual builds them."""

import pickle

import numpy as np
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import MeanCovarianceAutoencoder, RelationalAutoencoder
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.preprocessing import ContrastNormalizer, PairTransformer


def whitening():
    return make_pipeline(ContrastNormalizer(), PCA(0.999, whiten=True))


def test_images_cross_validate_and_pickle():
    X, y = (part[:600] for part in load_digits(return_X_y=True))
    encoder = make_pipeline(
        ContrastNormalizer(),
        PCA(0.999, whiten=True),
        MeanCovarianceAutoencoder(8, n_mean=8),
    )
    patches = PatchEncoder(
        encoder, image_shape=(8, 8), patch_size=4, max_patches=2000, random_state=0
    )
    model = make_pipeline(patches, LogisticRegression(max_iter=1000))
    results = cross_validate(model, X, y, cv=3, return_estimator=True)
    assert results["test_score"].mean() > 0.7  # chance is 0.1

    fitted = results["estimator"][0]
    restored = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(restored.predict_proba(X), fitted.predict_proba(X))


def drifting_textures(n_videos):
    """Make short clips that move right, left, down or up, each of a new texture."""
    rng = np.random.default_rng(0)
    steps = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])
    directions = np.arange(n_videos) % 4
    videos = []
    for step in steps[directions]:
        texture = gaussian_filter(rng.normal(size=(12, 12)), 0.7, mode="wrap")
        times = range(rng.integers(2, 4))
        videos.append(np.stack([np.roll(texture, step * t, (0, 1)) for t in times]))
    return videos, directions


def test_training_helps_to_tell_directions_of_motion_apart():
    videos, directions = drifting_textures(300)

    def accuracy(**params):
        encoder = make_pipeline(
            PairTransformer(whitening()), RelationalAutoencoder(8, **params)
        )
        warps = BagOfWarps(encoder, patch_size=6, random_state=0)
        model = make_pipeline(warps, StandardScaler(), LogisticRegression())
        model = pickle.loads(pickle.dumps(model.fit(videos[:200], directions[:200])))
        return model.score(videos[200:], directions[200:])

    trained, untrained = accuracy(), accuracy(max_iter=0, pretrain_steps=0)
    assert trained > 0.95
    assert trained > untrained + 0.15
