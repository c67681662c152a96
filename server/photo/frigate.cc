#include "server/photo/frigate.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace inferry {
namespace {

// It also stops at the first confidence under this.
constexpr float kLeastConfidence = 0.4F;

// Its default map has the 91 categories of COCO's paper.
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

void OrderForFrigate(std::vector<Finding>& findings, const std::vector<std::string>& labels) {
  // Another model has a map of its own.
  if (2 * std::ranges::count_if(labels, IsInLabelMap) <= std::ssize(labels)) return;
  std::ranges::stable_partition(findings, [&](const Finding& finding) {
    return finding.confidence >= kLeastConfidence && finding.class_number &&
           *finding.class_number < std::ssize(labels) &&
           IsInLabelMap(labels[*finding.class_number]);
  });
}

}  // namespace inferry
