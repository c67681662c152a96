// The loop of a kernel that transforms each block of pixels once, in $Stage, and then multiplies it
// by panel after panel, in $ComputePixels. A block has at most 64 tiles.

STEP $Run(global const $Arguments* args, Buffers buffers, int unit, int end_unit) {
#if ON_HOST_CPU
  global $Row* rows = (global $Row*)Scratch(buffers);
  global $Word* stage = (global $Word*)(rows + 64 * ROWS);
  global int* label = ScratchLabel(buffers);
#else
  $Row rows[64 * ROWS];
  $Word stage[STAGE_WORDS + 16] __attribute__((aligned(64)));
  int label[1] = {-1};
#endif
  const Destination to = DestinationOf(&args->layer, buffers);
  const int groups = args->layer.groups, group_channels = args->layer.channels / groups;
  const int group_panels = args->blocking.panels / groups;
  $Pass pass = {rows, stage, args->geometry.size_y * args->geometry.size_x * args->depth};
  while (unit < end_unit) {
    pass.block = TakeBlock(&args->blocking, &unit, end_unit);
    for (int panel = pass.block.first_panel; panel < pass.block.end_panel; ++panel) {
      const int group = groups == 1 ? 0 : panel / group_panels,
                in_group = panel - group * group_panels;
      pass.weights = Packed(buffers, args->layer.weights) + panel * $PanelSize(pass.length);
      if (*label != pass.block.first_pixel * groups + group) $Stage(args, buffers, &pass, group);
      *label = pass.block.first_pixel * groups + group;
      const bool is_narrow = LAST_VECS != VECS && in_group == group_panels - 1;
      pass.panel = PanelOf(group, group_channels, in_group * VECS, is_narrow ? LAST_VECS : VECS);
      if (is_narrow) {
        $ComputePixels(&pass, LAST_VECS, &to);
      } else {
        $ComputePixels(&pass, VECS, &to);
      }
    }
  }
}
