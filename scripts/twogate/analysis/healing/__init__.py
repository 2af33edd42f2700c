"""The healing loop's judgement: of outputs, patches and past repairs."""
