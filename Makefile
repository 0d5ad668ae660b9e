# Needs Go and make. PostgreSQL is found or installed by scripts/postgres, and
# the generators and the linter are pinned in tools/.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export CGO_ENABLED ?= 0

PKG ?= ./...
ARGS ?=
VERSIONS ?= 14 15 16 17 18
LOGS ?= $(CURDIR)/.cache/logs

# The packages whose tests start PostgreSQL.
POSTGRES_PKG := ./test/... ./router/... ./internal/postgres/... ./internal/keeper/... ./internal/connstring/...

# $(call postgres,VERSION) starts a recipe that needs a server; any version will do if none is named.
postgres = PGBATON_PG_BINDIR=$$(scripts/postgres $(1)); export PGBATON_PG_BINDIR;

.PHONY: help build demo drill test e2e test-versions bench load soak mutants lint generate clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/monitor, bin/keeper and bin/ctl
	go build -o bin/ ./cmd/monitor ./cmd/keeper ./cmd/ctl

demo: build ## Watch a switchover and a failover on a throw-away cluster (ARGS=--keep leaves it up)
	@$(call postgres) exec bin/ctl demo $(ARGS)

drill: build ## Run random faults against a throw-away cluster and print a verdict (ARGS=...)
	@$(call postgres) exec bin/ctl drill $(ARGS)

test: ## Run the tests (PKG=./fsm/... for some; ARGS=... for go test)
	$(call postgres) go test -timeout 20m $(PKG) $(ARGS)

e2e: ## Run one test on a real cluster and keep its logs (RUN=TestName)
	@test -n '$(value RUN)' || { echo 'name the test: make e2e RUN=TestName (go test ./test -list . lists them)' >&2; exit 2; }
	@go test ./test -list '$(firstword $(subst /, ,$(value RUN)))' | grep '^Test' >/dev/null || { echo 'no test matches $(value RUN): go test ./test -list . lists them' >&2; exit 2; }
	@mkdir -p '$(LOGS)'; echo 'Logs are kept in $(LOGS)'
	$(call postgres) PGBATON_KEEP_LOGS='$(LOGS)' go test ./test -count 1 -v -run '$(value RUN)' $(ARGS)

test-versions: ## Run the tests that start PostgreSQL on 14 to 18 (VERSIONS="16 17" for some)
	for version in $(VERSIONS); do \
		echo "PostgreSQL $$version"; \
		$(call postgres,$$version) go test -count 1 -timeout 20m $(POSTGRES_PKG) $(ARGS); \
	done

bench: ## Measure the pause of each fault on real clusters (ARGS="-bench Pause/Killed" for one)
	$(call postgres) go test ./test -run '^$$' -bench Pause -timeout 60m $(ARGS)

load: ## Run pgbench for ten minutes with every core busy, and fail at any failover
	$(call postgres) go test ./test -run '^$$' -bench FullLoad -timeout 60m $(ARGS)

soak: ## Simulate a million runs
	go run ./internal/sim/soak -runs 1000000 $(ARGS)

mutants: ## Break each safety rule in turn, and check that the simulator notices
	go run ./internal/sim/mutants $(ARGS)

lint: ## Run golangci-lint on code and tests (PKG=./fsm/... for some)
	"$$(go -C tools/lint tool -n golangci-lint)" run $(ARGS) $(PKG)

generate: ## Regenerate the Go code of proto/, and whatever go generate makes
	go build -o bin/tools/ google.golang.org/protobuf/cmd/protoc-gen-go
	go -C tools build -o ../bin/tools/ tool
	cd proto && PATH='$(CURDIR)/bin/tools':$$PATH buf generate
	go generate ./...

clean: ## Remove bin/ and kept logs
	rm -rf bin .cache
