#include "server/vision/postprocess/frigate.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace inferry {
namespace {

// Frigate also stops at the first confidence under this.
constexpr float kLeastConfidence = 0.4F;

// Frigate's default label map has the 91 categories of COCO's paper.
constexpr char kKnownLabels[] =
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "street sign,stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,"
    "zebra,giraffe,hat,backpack,umbrella,shoe,eye glasses,handbag,tie,suitcase,frisbee,skis,"
    "snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,"
    "bottle,plate,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,"
    "carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,mirror,dining table,window,"
    "desk,toilet,door,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,blender,book,clock,vase,scissors,teddy bear,hair drier,toothbrush,hair brush,";

bool IsInLabelMap(const std::string& label) {
  return absl::StrContains(kKnownLabels, "," + absl::AsciiStrToLower(label) + ",");
}

}  // namespace

void OrderForFrigate(std::vector<Prediction>& predictions, const std::vector<std::string>& labels) {
  // A model with mostly other labels has its own map in Frigate.
  if (2 * std::ranges::count_if(labels, IsInLabelMap) <= std::ssize(labels)) return;
  std::ranges::stable_partition(predictions, [&](const Prediction& prediction) {
    return prediction.confidence >= kLeastConfidence && prediction.class_number &&
           *prediction.class_number < std::ssize(labels) &&
           IsInLabelMap(labels[*prediction.class_number]);
  });
}

}  // namespace inferry
