# Builds both images for x86-64 and arm64, and pushes them. From the top of a checkout:
#   REGISTRY=registry.example/team docker compose -f deploy/images.yaml build --push
# The builder needs a node of each architecture, or QEMU for the other one.
services:
  sideflame:
    image: ${REGISTRY:?name the registry to push to}/sideflame:${TAG:-0.2.0}
    build: &build
      context: ..
      dockerfile: deploy/Containerfile
      target: minimal
      platforms: [linux/amd64, linux/arm64]

  sideflame-lttng:
    image: ${REGISTRY}/sideflame-lttng:${TAG:-0.2.0}
    build: { <<: *build, target: lttng }
