#ifndef INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_

#include <cstdint>
#include <vector>

#include "server/vision/postprocess/postprocessor.h"

namespace inferry {

// Helpers for the detectors' postprocessors. Boxes are in the pixels of the model's input.

Box AroundCentre(double x, double y, double width, double height);

// Adds a prediction, unless its confidence is too low, it has a NaN, or it lies outside the image.
void AddBox(const ModelOutputs& outputs, const Box& box, double class_number, float confidence,
            std::vector<Prediction>& predictions);

struct Candidate {
  Box box;
  int64_t class_number;
  float confidence;  // Not NaN.
};

// Non-maximum suppression within each class. `usual_iou` applies if no threshold is set.
Predictions SuppressOverlaps(const ModelOutputs& outputs, std::vector<Candidate> candidates,
                             double usual_iou);

// The number of cells in a YOLO head's grids, one for each power of two between the strides.
int64_t CountCells(Size input, int largest_stride, int smallest_stride = 8);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_
