# The pooling and attentive models on EMNIST.
model:
  pre_depth: 5
  post_depth: 3
  value_depth: 5
  key_depth: 3
  decoder_depth: 4
