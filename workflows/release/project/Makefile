.PHONY: test package

test:
	python3 -B -m doctest greeter.py

package:
	git archive --output greeter.tar.gz HEAD
