# make up [STACK=name]     set up, then create or update the cluster of stacks/Pulumi.<name>.yaml
# make down [STACK=name]   destroy it
# make up YES=1 ...        don't ask, which it does for any stack but local; make down too
# make setup               the set-up alone
# eval "$(make -s env)"    put pulumi, kubectl and slipway on PATH

STACK ?= local
PYTHON ?= python3
export STACK

VENV ?= sh venv.sh "$(PYTHON)" requirements.txt --requirement requirements.txt

.PHONY: setup up down env
setup up down env:
	@$(VENV)
	@.venv/bin/python -m pulumi_slipway.workspace $@ --stack="$$STACK"
