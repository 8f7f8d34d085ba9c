// Calls OpenCV.js for `browser/opencv.py`, and frees the matrices that it was given.

/** The function gives what OpenCV's returns, and then a matrix for each argument "out". Its caller frees those. */
export function openCvCaller(cv) {
  const pointsOf = (found) => Array.from({ length: found.size() }, (_, at) => found.get(at).pt).map(({ x, y }) => [x, y]);
  // What OpenCV.js has only as methods of objects.
  const own = {
    corners(picture, mask, most, quality, spacing) {
      const [detector, found] = [new cv.GFTTDetector(), new cv.KeyPointVector()];
      detector.setMaxFeatures(most);
      detector.setQualityLevel(quality);
      detector.setMinDistance(spacing);
      detector.detect(picture, found, mask);
      return freeing([detector, found], pointsOf(found));
    },
    described(picture, points, descriptors, levels, edge) {
      const [orb, kept] = [new cv.ORB(500, 1.2, levels, edge), new cv.KeyPointVector()];
      for (const [x, y] of points) kept.push_back({ pt: { x, y }, size: 31, angle: 0, response: 0, octave: 0, class_id: -1 });
      orb.compute(picture, kept, descriptors);
      return freeing([orb, kept], pointsOf(kept));
    },
    written(picture, ...settings) {
      cv.putText(picture, ...settings);
      const copy = new cv.Mat();
      picture.copyTo(copy);
      return copy;
    },
  };

  function matrixOf({ shape: [rows, cols, channels], depth, bytes }) {
    const matrix = new cv.Mat(rows, cols, depth + (channels - 1) * cv.CV_8UC2);
    matrix.data.set(bytes);
    return matrix;
  }

  return (name, given) => {
    const passed = given.map((one) => (one === "out" ? new cv.Mat() : one?.bytes ? matrixOf(one) : one));
    try {
      return [(own[name] ?? cv[name])(...passed), ...passed.filter((_, at) => given[at] === "out")];
    } finally {
      freeing(passed.filter((_, at) => given[at]?.bytes));
    }
  };
}

function freeing(objects, result) {
  for (const object of objects) object.delete();
  return result;
}
