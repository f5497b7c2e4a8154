# Oxford-IIIT Pet heads. Each breed is a class, split by seed: two thirds train, one third test.
_base_ = ["boxes.py"]

pet_dataset = dict(
    type="PetHeads",
    data_root="{{$MMFAUNA_DATA:data}}/oxford-iiit-pet",
    seed=0,
    pipeline=_base_.pipeline,
    metainfo=dict(classes=("Abyssinian", "Bengal")),
)
loader = _base_.loader

train_dataloader = dict(loader, dataset=dict(pet_dataset, split="train"))
val_dataloader = dict(loader, dataset=dict(pet_dataset, split="test", test_mode=True))
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="DetectionReport", similar=("Abyssinian", "Bengal"))
