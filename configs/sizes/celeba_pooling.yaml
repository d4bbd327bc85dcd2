# The pooling and attentive models on CelebA.
model:
  pre_depth: 6
  post_depth: 3
  value_depth: 6
  key_depth: 3
  decoder_depth: 5
