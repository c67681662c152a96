#ifndef INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_

#include <cstdint>
#include <vector>

#include "server/vision/postprocess/postprocessor.h"

namespace inferry {

// What the detectors' decoders share. Boxes are in the pixels of the model's input.

Box AroundCentre(double x, double y, double width, double height);

// Unless it is not confident, is not made of numbers, or misses the photo.
void AddBox(const ModelOutputs& outputs, const Box& box, double class_number, float confidence,
            std::vector<Prediction>& predictions);

struct Candidate {
  Box box;
  int64_t class_number;
  float confidence;  // Not NaN.
};

// The best, without those that overlap a better one of their class by more than the setting
// allows, or else `usual_iou`.
Predictions SuppressOverlaps(const ModelOutputs& outputs, std::vector<Candidate> candidates,
                             double usual_iou);

// The cells of a YOLO head's grids, whose strides run from the one to the other.
int64_t CountCells(Size input, int largest_stride, int smallest_stride = 8);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_BOXES_H_
