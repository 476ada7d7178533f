# Your own: kernel=custom kernel._target_=module.function +kernel.option=value
_target_: ???
