# Every target installs what it lacks. All share the release profile, so that dependencies are built once.
# See docs/development.md.

LAB := tests/lab/lab
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= s3sink:$(VERSION)

.PHONY: help demo test lint build image dist bench soak stress scale tuning generate
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 10

demo: ## Store a topic in S3 on a real cluster, then grow it and watch the sink resize
	@$(LAB) with s3sink-demo

test: lint ## Run every check; TESTS=word runs only the tests with that in their name
	@scripts/prepare --all-targets
	cargo clippy --release --workspace --locked --all-targets -- -D warnings
	$(LAB) with-helm scripts/generate --check
	@$(LAB) with scripts/test $(TESTS)

lint: ## Check the formatting and the scripts
	@scripts/lint

build: ## Build the binaries
	@scripts/build

image: build ## Write the image archive and the packaged chart to dist/, with no Docker
	@mkdir -p dist
	scripts/image dist/s3sink-image.tar $(IMAGE)
	$(LAB) with-helm helm package charts/s3sink --destination dist

dist: build ## Write a whole release to dist/: the image, the chart, the plugin, a kustomize base, an SBOM and checksums
	@$(LAB) with-helm scripts/dist dist $(IMAGE)

bench: ## Measure s3sink beside other sinks; BENCH='--confluent DIR' adds Confluent's connector
	@scripts/bench $(BENCH)

soak: ## Run 30 minutes of random faults under load; SOAK='--minutes 5 --seed 7' changes that
	@$(if $(filter --iceberg,$(SOAK)),{ $(LAB) jars catalog && $(LAB) jars spark_iceberg && scripts/venv; } >/dev/null)
	@$(LAB) with s3sink-soak $(SOAK)

stress: ## Put gigabytes through one pod limited to 256Mi, and print its peak memory
	@scripts/prepare --all-targets
	@RUST_TEST_THREADS=1 $(LAB) with scripts/test --ignored --nocapture full_size

scale: ## Measure one operator with 500 sinks on the lab's API server
	@scripts/prepare --all-targets
	@$(LAB) with scripts/test --ignored --nocapture kubernetes::scale

tuning: ## Test autoscaling and advice with their real waits, and time a rebalance; about 20 minutes
	@scripts/prepare --all-targets
	@$(LAB) with scripts/test --ignored --nocapture kubernetes::autoscale kubernetes::advice
	@$(LAB) with scripts/test --ignored --nocapture kubernetes::rebalancing

generate: build ## Rewrite the generated files
	@$(LAB) with-helm scripts/generate
